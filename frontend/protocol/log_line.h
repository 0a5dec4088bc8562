#pragma once

#include <fmt/core.h>

#include <cstdio>
#include <string_view>

namespace infer_dist {

// Writes a line to `log`, unless that is null.
inline void log_line(std::FILE* log, std::string_view message) {
  if (log == nullptr) return;
  // A message that cannot be shown is no reason to stop the work.
  static_cast<void>(std::fputs(fmt::format("{}\n", message).c_str(), log));
  static_cast<void>(std::fflush(log));
}

}  // namespace infer_dist
