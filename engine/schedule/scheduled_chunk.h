#pragma once

#include <optional>

#include "engine/schedule/sequence.h"

namespace infer_dist {

// A sequence's part in a step that is in flight. Its logit rows are those that score, the one that samples,
// and one for each draft.
struct ScheduledChunk {
  Sequence* sequence = nullptr;
  int32_t end = 0;  // of its tokens; drafts count once they are accepted
  int32_t scored_rows = 0;
  bool samples = false;
  std::vector<int32_t> drafts;

  int32_t rows() const { return scored_rows + (samples ? 1 : 0) + static_cast<int32_t>(drafts.size()); }

  // How many drafts are the very token that the row before them has drawn. A draw depends on the tokens
  // before it and its position alone, so the rows of those are the next steps' results, and the others are
  // void.
  int32_t accepted_drafts(std::span<const RowResult> results) const;
};

// Of a step's shares. Unset while that depends on the results of earlier steps.
std::optional<LogitsProcessing> logits_processing_of(std::span<const ScheduledChunk> shares,
                                                     const EngineLimits& limits);

}  // namespace infer_dist
