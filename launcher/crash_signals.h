#pragma once

#include <functional>

namespace infer_dist {

// While it lives, `last_act` runs when the process faults or aborts, before that takes its usual course. It
// does not run for such a signal that another process has sent. There is at most one of these at a time.
class CrashSignals {
 public:
  // `last_act` must be safe in a signal handler.
  explicit CrashSignals(std::function<void()> last_act);
  CrashSignals(const CrashSignals&) = delete;
  CrashSignals& operator=(const CrashSignals&) = delete;
  ~CrashSignals();

 private:
  std::function<void()> last_act_;
};

}  // namespace infer_dist
