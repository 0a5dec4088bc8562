#pragma once

#include <chrono>
#include <cstdint>
#include <cstdio>
#include <mutex>
#include <string>
#include <string_view>

namespace infer_dist {

// Reports a long task: a bar on a terminal, a plain line now and then in a log. Thread-safe.
class Progress {
 public:
  // A null `stream` reports nothing.
  Progress(std::string label, std::FILE* stream);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { clear(); }

  // Cheap enough to call for every item. `total` is zero when it is unknown.
  void update(int64_t done, int64_t total, std::string_view detail);
  // Removes the bar, so that another message can be printed.
  void clear();

 private:
  using Clock = std::chrono::steady_clock;

  std::string label_;
  std::FILE* stream_;
  bool terminal_;
  std::mutex mutex_;
  bool drawn_ = false;
  Clock::time_point last_report_ = Clock::now();
};

}  // namespace infer_dist
