#pragma once

#include <vector>

#include "engine/execute/step.h"
#include "engine/schedule/kv_cache_manager.h"
#include "engine/schedule/prefill_pacer.h"
#include "engine/schedule/sequence.h"

namespace infer_dist::engine {

struct ScheduledStep {
  Step step;                           // for the executor
  std::vector<ScheduledChunk> chunks;  // for the scheduler, one for each of the step's sequences
};

// Fills one step, a sequence at a time, within its budgets of tokens, logit rows and logit edits, and within
// what the pacer allows.
class StepBuilder {
 public:
  // `expected_sequences` only reserves memory.
  StepBuilder(const EngineLimits& limits, KvCacheManager& cache, PrefillPacer& pacer,
              int64_t expected_sequences);

  bool empty() const { return chunks_.empty(); }
  bool has_room_for_prefill() const { return has_room() && pacer_.allows(tokens()); }
  // Whether at least one token of the sequence fits.
  bool has_room_for(const Sequence& sequence) const;

  // Adds as many of a running sequence's uncomputed tokens as fit, and then as many of its drafts. Allocates
  // their pages, and advances the sequence. The caller must have checked that enough pages are free.
  void add(Sequence& sequence, std::vector<int32_t> drafts = {});

  // The step's logits processing is left to the caller.
  ScheduledStep finish() && { return {std::move(step_), std::move(chunks_)}; }

 private:
  int32_t tokens() const { return static_cast<int32_t>(step_.token_ids.size()); }
  bool has_room(int64_t rows = 1) const {
    return tokens() < limits_.max_tokens && std::ssize(step_.rows) + rows <= limits_.max_logit_rows;
  }
  // The last token to compute counts as a decode, and is never paced. All its logit rows must fit one step.
  bool has_room_for_token(const Sequence& sequence, bool is_last) const {
    return is_last ? has_room(1 + std::ssize(sequence.request().alternatives)) : has_room_for_prefill();
  }
  int64_t max_edits(const Sequence& sequence, int64_t row) const;
  void reserve_edits(const Sequence& sequence, std::vector<int32_t>& drafts);
  void add_tokens(ScheduledChunk& chunk);
  void add_scored_row(ScheduledChunk& chunk, int32_t token);
  void add_drafts(ScheduledChunk& chunk);
  StepRow& add_row(const Sequence& sequence);

  const EngineLimits& limits_;
  KvCacheManager& cache_;
  PrefillPacer& pacer_;
  Step step_;
  std::vector<ScheduledChunk> chunks_;
  int64_t edits_left_;
};

}  // namespace infer_dist::engine
