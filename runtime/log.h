#pragma once

#include <fmt/core.h>

#include <chrono>
#include <cstdint>
#include <cstdio>
#include <string>
#include <string_view>

namespace infer_dist::runtime {

// Writes a line to standard error. A failure is ignored, since a lost log line is no reason to stop the job.
inline void say(const std::string& line) { static_cast<void>(std::fputs((line + "\n").c_str(), stderr)); }

// A count with its noun, such as "1 rank" or "2 ranks".
inline std::string count_of(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

inline double seconds_since(std::chrono::steady_clock::time_point start) {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace infer_dist::runtime
