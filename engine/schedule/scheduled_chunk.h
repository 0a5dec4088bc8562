#pragma once

#include <cstdint>
#include <vector>

namespace infer_dist::engine {

class Sequence;

// The tokens of one sequence in one step: a piece of its prompt, or a decode token and any drafts. The
// scheduler keeps this record until the step retires, to match the step's results to their sequences.
//
// The chunk's logit rows come in this order: those that score prompt tokens, the one that samples, and one
// for each draft.
struct ScheduledChunk {
  Sequence* sequence = nullptr;
  int32_t end = 0;  // the position after its last token; a draft counts only once it is accepted
  int32_t scored_rows = 0;
  bool samples = false;  // the chunk reaches the sequence's end, so a new token is sampled
  std::vector<int32_t> drafts;

  int32_t rows() const { return scored_rows + (samples ? 1 : 0) + static_cast<int32_t>(drafts.size()); }
};

// A running sequence that is ready for the next step, with the draft tokens proposed for it.
struct StepCandidate {
  Sequence* sequence = nullptr;
  std::vector<int32_t> drafts;  // guesses for the positions from Sequence::length() on
};

}  // namespace infer_dist::engine
