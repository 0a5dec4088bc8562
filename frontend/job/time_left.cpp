#include "frontend/job/time_left.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace infer_dist::frontend {

std::string format_duration(double seconds) {
  const int64_t whole = std::llround(seconds);
  if (whole < 3600) return fmt::format("{}:{:02}", whole / 60, whole % 60);
  return fmt::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

std::optional<double> estimate_seconds_left(int64_t remaining, int64_t answered, double seconds) {
  if (answered <= 0) return std::nullopt;
  return static_cast<double>(std::max<int64_t>(remaining, 0)) * seconds / static_cast<double>(answered);
}

std::string format_token_rate(int64_t generated_tokens, int64_t prompt_tokens, double seconds) {
  if (generated_tokens == 0 && prompt_tokens > 0)
    return fmt::format("{:.0f} prompt tokens/s", static_cast<double>(prompt_tokens) / seconds);
  return fmt::format("{:.0f} tokens/s", static_cast<double>(generated_tokens) / seconds);
}

}  // namespace infer_dist::frontend
