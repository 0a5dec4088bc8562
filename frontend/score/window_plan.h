#pragma once

#include <cstdint>
#include <vector>

#include "frontend/score/scoring.h"

namespace infer_dist::frontend {

struct WindowSettings {
  int64_t length = 0;        // of the prompt
  int64_t first_scored = 1;  // at least 1
  int32_t head = 0;          // leading tokens, such as BOS, with which every window begins
  int32_t context = 0;
  int64_t stride = 0;  // 0 for half the context; clamped so that a scored token has one before it
};

// Plans the passes of score_prompt, which score each token once. A prompt that fits the context has one pass.
// Else each window begins `stride` tokens after the last, and scores the tokens that it adds. Throws
// RequestError.
std::vector<ScoringPass> plan_windows(const WindowSettings& settings);

}  // namespace infer_dist::frontend
