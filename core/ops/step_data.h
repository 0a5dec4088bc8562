#pragma once

#include <cstdint>

#include "core/ops/logits_processing.h"
#include "core/ops/sampling.h"

// The records that describe a step, which is one forward pass over a batch, and its results. They are copied
// to and from the device as they are.

namespace infer_dist {

// A running sequence's state on the device. Each running sequence has an index, also called its slot, into an
// array of these. It lets the host schedule a step before it has the previous step's results.
struct Slot {
  int32_t token;   // the token sampled last
  int32_t length;  // tokens in the KV cache
};

// A token id that means "the token in the sequence's slot".
constexpr int32_t token_in_slot = -1;

// The StepRow::slot of a draft token's row in speculative decoding. The token sampled in that row is stored
// in no Slot, since only the host decides whether the draft is accepted.
constexpr int32_t no_slot = -1;

struct StepSequence {
  int32_t slot = 0;         // the sequence's Slot, and its row in the page tables
  int32_t first_token = 0;  // among the step's tokens, which are packed in the order of the sequences
  int32_t token_count = 0;
  int32_t start = 0;  // position of its first token
  // Nonzero if the sequence's Slot is up to date. The first token's position is then Slot::length, and
  // `start` is only an upper bound on it.
  int32_t continues = 0;
  // The step writes `page_count` entries of the sequence's page tables, from index `first_page` on. Their
  // page ids come from the step's `new_pages` input, from its row `first_new_page` on.
  int32_t first_page = 0;
  int32_t page_count = 0;
  int32_t first_new_page = 0;
  int32_t long_context = 0;  // set once the sequence is long enough for LongRoPE's long frequencies
};

// A logit row: a token whose logits are needed, and what to do with them.
struct StepRow {
  int32_t token_index = 0;    // among the step's tokens
  int32_t slot = 0;           // receives the sampled token; or `no_slot`
  int32_t scored_token = -1;  // if not negative, this token is scored instead of one being sampled
  int32_t top_logprobs = -1;  // negative: no log-probabilities at all
  int32_t ranked = 0;         // set to also report how the scored token ranks by probability
  SamplingParams sampling;
};

// Log-probabilities are reported for the unprocessed logits. So if logits processing changes a row that asks
// for them, op::Rescore computes them again after sampling.
INFER_DIST_HOST_DEVICE_INLINE bool needs_rescoring(const StepRow& row, const ProcessedRow& processed) {
  return row.top_logprobs >= 0 && processed.changes_logits();
}

// A step's true sizes, without its bucket's padding.
struct StepCounts {
  int32_t tokens = 0;
  int32_t sequences = 0;
  int32_t logit_rows = 0;
  // The number of rows that the sampling kernels process: `logit_rows`, or zero until the host has submitted
  // the step's logits processing. Zero makes the sampling kernels that are launched with the forward pass do
  // nothing.
  int32_t sampled_rows = 0;
};

struct RowResult {
  static constexpr int32_t non_finite = -1;

  TokenLogprob chosen;  // its token is `non_finite` if any logit is NaN or infinite
  int32_t rank;         // only for a `ranked` row: how many tokens are at least as likely as the chosen one
  TokenLogprob top[max_top_logprobs];  // as many as were asked for and exist; ties go to the lower id
};

// The sizes to which a step is padded, so that one CUDA Graph serves many steps. Padding rows write no state,
// and affect no other row.
struct Bucket {
  int32_t tokens = 0;
  int32_t sequences = 0;
  int32_t logit_rows = 0;    // at least 1
  bool decode_only = false;  // every sequence has one token

  constexpr bool operator==(const Bucket&) const = default;
};

}  // namespace infer_dist
