#pragma once

#include <cstdint>
#include <optional>
#include <string>

// The times on a job's progress line and in its status.

namespace infer_dist::frontend {

// "0:07", "12:34" or "26:03:04".
std::string format_duration(double seconds);

// How long `remaining` requests take, if `answered` have taken `seconds`. Unset until one has been answered.
std::optional<double> estimate_seconds_left(int64_t remaining, int64_t answered, double seconds);

}  // namespace infer_dist::frontend
