#pragma once

#include <fmt/core.h>

#include <cstdio>
#include <string_view>

// The frontend's logging: one flushed line per message.

namespace infer_dist::frontend {

// Does nothing if `log` is null.
inline void log_line(std::FILE* log, std::string_view message) {
  if (log == nullptr) return;
  // Errors are ignored: a log that cannot be written is no reason to stop the work.
  static_cast<void>(std::fputs(fmt::format("{}\n", message).c_str(), log));
  static_cast<void>(std::fflush(log));
}

}  // namespace infer_dist::frontend
