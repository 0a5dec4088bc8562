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

namespace infer_dist {

// The .samples file: the tokens of long requests that have no result yet. docs/journal.md has its format.
class SampleFile {
 public:
  struct Unfinished {
    const RequestLabel* label;
    const Completion* completion;
  };

  // A new file gets the mode of `journal`.
  SampleFile(std::filesystem::path path, std::filesystem::path journal, Lease& lease,
             std::chrono::milliseconds interval);

  // Reads the file, if there is one, up to any damage. A later format is an InputError.
  void load();
  // Gives a request that has not begun what was saved of it, and returns how many tokens those are. Requests
  // come in input order.
  int64_t restore(const RequestLabel& label, Completion& completion);

  // While it is held, nothing is saved. Any thread may call this.
  void hold(bool held) { held_ = held; }
  // Whether it is time to save again. This and `wait` throw what the last save has failed with.
  bool due();
  // Replaces the file, on another thread. What has been loaded but not yet restored stays in it.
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
  std::map<int64_t, std::string> loaded_;  // entries by line
  Clock::time_point saved_at_ = Clock::now();
  int64_t saved_bytes_ = 0;
  std::future<void> writing_;  // last, so that its thread ends first
};

}  // namespace infer_dist
