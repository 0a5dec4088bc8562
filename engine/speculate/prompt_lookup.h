#pragma once

#include "engine/speculate/drafter.h"

namespace infer_dist::engine {

// N-gram drafting. It finds the longest suffix of a sequence that also occurs earlier in it, and guesses that
// the same tokens will follow again. Of equally long matches it takes the latest.
class PromptLookup final : public Drafter {
 public:
  // The bounds on the length of the match. Both are at least 1.
  PromptLookup(int32_t shortest, int32_t longest) : shortest_(shortest), longest_(longest) {}

  std::vector<std::vector<int32_t>> draft(std::span<const DraftRequest> requests) override;

 private:
  std::span<const int32_t> continuation(std::span<const int32_t> tokens) const;

  int32_t shortest_;
  int32_t longest_;
};

}  // namespace infer_dist::engine
