#pragma once

#include <chrono>
#include <optional>
#include <string_view>

namespace infer_dist {

// A time as `sbatch --time` takes it: M, M:S, H:M:S, D-H, D-H:M or D-H:M:S. Nothing for zero, UNLIMITED and
// INFINITE, which set no limit. Anything else is an InputError.
std::optional<std::chrono::seconds> parse_time_limit(std::string_view text);

}  // namespace infer_dist
