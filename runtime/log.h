#pragma once

#include <fmt/core.h>

#include <chrono>
#include <cstdio>
#include <string>

#include "core/base/error.h"

namespace infer_dist {

// A line on stderr. One that cannot be written is no reason to stop the job.
inline void say(const std::string& line) { static_cast<void>(std::fputs((line + "\n").c_str(), stderr)); }

// A command's result. `output` is the user's standard output; see reserve_standard_output.
inline void print_result(const std::string& text, std::FILE* output = stdout) {
  if (std::fputs(text.c_str(), output) < 0 || std::fflush(output) != 0)
    throw Error("cannot write to standard output");
}

// "1 rank", "2 ranks"
inline std::string count_of(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

inline double seconds_since(std::chrono::steady_clock::time_point start) {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace infer_dist
