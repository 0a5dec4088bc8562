#pragma once

#include <atomic>
#include <chrono>
#include <filesystem>
#include <future>
#include <map>
#include <span>
#include <string>

#include "frontend/completion/completion.h"
#include "frontend/journal/lease.h"
#include "frontend/protocol/request_line.h"

namespace infer_dist::frontend {

// The .samples file: a checkpoint of the tokens that long, unfinished requests have generated, so that a
// resumed job need not generate them again. docs/journal.md has the format.
class SampleFile {
 public:
  struct Unfinished {
    const RequestLabel* label;
    const Completion* completion;
  };

  // A new file inherits the mode of `journal`. `interval` is the least time between saves.
  SampleFile(std::filesystem::path path, std::filesystem::path journal, Lease& lease,
             std::chrono::milliseconds interval);

  // Reads the file if it exists, up to the first corrupt entry. Throws InputError for a newer format.
  void load();
  // Restores the saved tokens of a request that has not started, and returns their number. Call it in input
  // order.
  int64_t restore(const RequestLabel& label, Completion& completion);

  // Suspends or resumes saving. Samples must not be saved while the job's record lacks the model's hash, or a
  // later run could restore them for another model. Thread-safe.
  void hold(bool held) { held_ = held; }
  // Whether it is time to save again. This and `wait` rethrow the error of the last save.
  bool due();
  // Replaces the file on a background thread. Entries that were loaded but not yet restored are kept.
  void save(std::span<const Unfinished> requests);
  void wait();
  void remove();

 private:
  using Clock = std::chrono::steady_clock;

  void remove_files() const;

  std::filesystem::path path_;
  std::filesystem::path temporary_;
  std::filesystem::path journal_;
  std::atomic<bool> held_ = false;
  Lease& lease_;
  std::chrono::milliseconds interval_;
  std::map<int64_t, std::string> loaded_;  // encoded entries by line number
  Clock::time_point saved_at_ = Clock::now();
  int64_t saved_bytes_ = 0;
  std::future<void> writing_;  // declared last, so that its thread is joined first
};

}  // namespace infer_dist::frontend
