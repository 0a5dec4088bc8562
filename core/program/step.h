#pragma once

#include <cstddef>
#include <cstdint>

#include "core/ops/logits_processing.h"
#include "core/ops/sampling.h"

// What kernels read of a step, and what they give back: plain data that is copied to and from the device.

namespace infer_dist {

// What the device remembers of a running sequence, so that the host can plan a step before it has the
// results of the one before.
struct Slot {
  int32_t token;   // sampled last
  int32_t length;  // tokens in the cache
};

// In place of a token id: the slot's token.
constexpr int32_t token_in_slot = -1;

// In place of a slot, for the row of a draft: only the host will know whether its token counts.
constexpr int32_t no_slot = -1;

struct StepSequence {
  int32_t slot = 0;         // also its row in the page tables
  int32_t first_token = 0;  // in the step's tokens, which are packed in the order of the sequences
  int32_t token_count = 0;
  int32_t start = 0;      // position of its first token
  int32_t continues = 0;  // when set, the slot's length is that position, and `start` only bounds it above
  // Entries of its page tables to write first: from index `first_page` on, `page_count` entries of the
  // step's new pages, beginning with entry `first_new_page`.
  int32_t first_page = 0;
  int32_t page_count = 0;
  int32_t first_new_page = 0;
  int32_t long_context = 0;  // set once it is longer than ModelInfo::short_context
};

// A token whose logits are needed.
struct StepRow {
  int32_t token_index = 0;    // in the step's tokens
  int32_t slot = 0;           // receives a sampled token; or `no_slot`
  int32_t scored_token = -1;  // when not negative, this token is scored, and the slot is left alone
  int32_t top_logprobs = -1;  // negative: no log-probabilities at all
  int32_t ranked = 0;         // set if the scored token's rank is wanted too
  SamplingParams sampling;
};

// Log-probabilities are the model's own, so those of such a row are worked out again after its draw.
INFER_DIST_SHARED bool needs_rescoring(const StepRow& row, const ProcessedRow& processed) {
  return row.top_logprobs >= 0 && processed.changes_logits();
}

// The true sizes, without padding.
struct StepCounts {
  int32_t tokens = 0;
  int32_t sequences = 0;
  int32_t logit_rows = 0;
  int32_t sampled_rows = 0;  // the logit rows, or zero while sampling is held back
};

struct RowResult {
  static constexpr int32_t non_finite = -1;

  TokenLogprob chosen;  // its token is `non_finite` when any logit is NaN or infinite
  int32_t rank;         // only for a `ranked` row: how many tokens are at least as likely as the chosen one
  TokenLogprob top[max_top_logprobs];  // as many as were asked for and exist; ties go to the lower id
};

// A step as it lies on the device.
struct StepView {
  const StepCounts* counts = nullptr;
  const StepSequence* sequences = nullptr;
  const int32_t* token_ids = nullptr;
  const StepRow* rows = nullptr;
  const int32_t* new_pages = nullptr;           // [entries, cache groups]
  std::byte* const* attention_plans = nullptr;  // a host array: for each window, a device address
  const LogitsProcessingHeader* logits_processing = nullptr;  // only while a step is processed
};

// The padded sizes for which kernels are launched. Padding rows write no state, and what they read and
// compute reaches no other row.
struct Bucket {
  int32_t tokens = 0;
  int32_t sequences = 0;
  int32_t logit_rows = 0;    // at least 1
  bool decode_only = false;  // every sequence has one token

  constexpr bool operator==(const Bucket&) const = default;
};

}  // namespace infer_dist
