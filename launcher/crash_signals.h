#pragma once

#include <functional>

namespace infer_dist::launcher {

// Handles SIGSEGV, SIGABRT and the like for its lifetime: it runs `last_act`, and then lets the signal take
// its usual course. A signal sent by another process is no crash of ours, so `last_act` does not run for it.
// At most one of these may exist at a time.
class CrashSignals {
 public:
  // `last_act` must be async-signal-safe.
  explicit CrashSignals(std::function<void()> last_act);
  CrashSignals(const CrashSignals&) = delete;
  CrashSignals& operator=(const CrashSignals&) = delete;
  ~CrashSignals();

 private:
  std::function<void()> last_act_;
};

}  // namespace infer_dist::launcher
