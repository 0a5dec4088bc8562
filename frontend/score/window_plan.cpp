#include "frontend/score/window_plan.h"

#include <algorithm>

#include "frontend/protocol/request_error.h"
#include "frontend/protocol/request_limits.h"

namespace infer_dist::frontend {

std::vector<ScoringPass> plan_windows(const WindowSettings& settings) {
  const int64_t width = settings.context - settings.head;
  const int64_t overhang = settings.length - settings.context;
  const int64_t stride = std::min(settings.stride > 0 ? settings.stride : settings.context / 2, width - 1);
  if (overhang > 0 && stride < 1)
    throw RequestError(error_codes::context_length_exceeded,
                       "a context of {} tokens is too short for windows", settings.context);
  const int64_t windows = 1 + (overhang > 0 ? ceil_div(overhang, stride) : 0);
  if (windows > max_samples) {
    throw RequestError(error_codes::request_too_large,
                       "scoring {} tokens with a stride of {} takes {} windows, and the limit is {}",
                       settings.length, stride, windows, max_samples);
  }
  std::vector<ScoringPass> passes;
  int64_t next = settings.first_scored;
  for (int64_t index = 0; index < windows; ++index) {
    const int64_t begin = settings.head + index * stride;
    const int64_t end = std::min(begin + width, settings.length);
    if (end <= next) continue;
    passes.push_back({.head = settings.head,
                      .window = {begin, end},
                      .scored = static_cast<int32_t>(end - next),
                      .first_score = next - settings.first_scored});
    next = end;
  }
  return passes;
}

}  // namespace infer_dist::frontend
