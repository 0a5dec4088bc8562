#include "core/base/progress.h"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>

namespace infer_dist {
namespace {

// The characters that fit on a terminal's line. A longer line would wrap, and could not be redrawn.
size_t usable_columns(std::FILE* terminal) {
  winsize size{};
  const bool known = ioctl(fileno(terminal), TIOCGWINSZ, &size) == 0 && size.ws_col > 0;
  return known ? size.ws_col - 1 : std::string::npos;
}

}  // namespace

Progress::Progress(std::string label, std::FILE* stream)
    : label_(std::move(label)),
      stream_(stream),
      terminal_(stream != nullptr && isatty(fileno(stream)) == 1) {}

void Progress::update(int64_t done, int64_t total, std::string_view detail) {
  if (stream_ == nullptr) return;
  const std::lock_guard lock(mutex_);
  const auto now = Clock::now();
  if (now - last_report_ < std::chrono::milliseconds(terminal_ ? 100 : 5000)) return;
  last_report_ = now;

  std::string bar;
  std::string figures = fmt::format(" {}", detail);
  if (total > 0) {
    const double share = std::clamp(static_cast<double>(done) / static_cast<double>(total), 0.0, 1.0);
    constexpr int width = 20;
    if (terminal_)
      bar = fmt::format(" [{:<{}}]", std::string(static_cast<size_t>(share * width), '#'), width);
    figures.insert(0, fmt::format(" {:.0f}%", share * 100));
  }
  const size_t columns = terminal_ ? usable_columns(stream_) : std::string::npos;
  if (label_.size() + bar.size() + figures.size() > columns) bar.clear();
  const std::string line = (label_ + bar + figures).substr(0, columns);
  // Progress that cannot be shown is no reason to stop the work.
  static_cast<void>(std::fputs((terminal_ ? "\r" + line + "\x1b[K" : line + "\n").c_str(), stream_));
  drawn_ = terminal_;
}

void Progress::clear() {
  const std::lock_guard lock(mutex_);
  if (drawn_) static_cast<void>(std::fputs("\r\x1b[K", stream_));
  drawn_ = false;
}

}  // namespace infer_dist
