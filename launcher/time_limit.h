#pragma once

#include <chrono>
#include <optional>
#include <string_view>

namespace infer_dist::launcher {

// Parses a time as `sbatch --time` does: M, M:S, H:M:S, D-H, D-H:M or D-H:M:S. Zero, UNLIMITED and INFINITE
// mean no limit, and return nothing. Anything else is an InputError.
std::optional<std::chrono::seconds> parse_time_limit(std::string_view text);

}  // namespace infer_dist::launcher
