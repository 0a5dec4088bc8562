#pragma once

#include "engine/speculate/drafter.h"

namespace infer_dist {

// Finds the longest run of a sequence's last tokens that it has had before, and guesses that what followed
// will follow again. Of equal runs it takes the latest.
class PromptLookup final : public Drafter {
 public:
  // The run's length, from 1 up.
  PromptLookup(int32_t shortest, int32_t longest) : shortest_(shortest), longest_(longest) {}

  std::vector<std::vector<int32_t>> draft(std::span<const DraftRequest> requests) override;

 private:
  std::span<const int32_t> continuation(std::span<const int32_t> tokens) const;

  int32_t shortest_;
  int32_t longest_;
};

}  // namespace infer_dist
