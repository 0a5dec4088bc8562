#pragma once

#include <cstdint>
#include <optional>
#include <string>

// The times and rates on a job's progress line and in its status.

namespace infer_dist::frontend {

// "0:07", "12:34" or "26:03:04".
std::string format_duration(double seconds);

// How long `remaining` requests take, if `answered` have taken `seconds`. Unset until one has been answered.
std::optional<double> estimate_seconds_left(int64_t remaining, int64_t answered, double seconds);

// Such as "468 tokens/s". A run that only scores generates nothing, so it gets "9120 prompt tokens/s".
std::string format_token_rate(int64_t generated_tokens, int64_t prompt_tokens, double seconds);

}  // namespace infer_dist::frontend
