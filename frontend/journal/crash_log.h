#pragma once

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <vector>

#include "frontend/protocol/request_line.h"

namespace infer_dist {

// The requests that were running at some moment: those without a result, from one input line to another.
struct CrashSnapshot {
  int64_t first_line = 0;
  int64_t last_line = 0;
  int64_t requests = 0;
  // Only of a request that was made to run alone: its label's hash, and the tokens that it had generated.
  uint64_t alone = 0;
  int64_t tokens = 0;

  bool operator==(const CrashSnapshot&) const = default;
};

// The lines up to `last_line` run apart from all later ones, at most `group` at a time.
struct Quarantine {
  int64_t last_line = 0;
  int64_t group = 0;
};

// The .crashes file: a line for each time that the engine failed, from which later runs find the request at
// fault. A kill from outside leaves no line, so it casts no suspicion.
class CrashLog {
 public:
  explicit CrashLog(std::filesystem::path path);

  const std::filesystem::path& path() const { return path_; }
  // Reads the file, if there is one, and passes over lines that it cannot read.
  void load();
  void remove();

  // None until two crashes in a row have had a request in common. Each further one makes the groups smaller.
  Quarantine quarantine() const;
  // Whether the request has crashed the engine twice, alone and at the same token.
  bool is_poison(const RequestLabel& label) const;

  void track(const CrashSnapshot& snapshot);
  // Adds the last scene to the file, at most once. Safe on any thread, and in a signal handler.
  void note_crash();

 private:
  std::filesystem::path path_;
  std::vector<CrashSnapshot> earlier_;

  std::atomic<int64_t> first_line_ = 0;
  std::atomic<int64_t> last_line_ = 0;
  std::atomic<int64_t> requests_ = 0;
  std::atomic<uint64_t> alone_ = 0;
  std::atomic<int64_t> tokens_ = 0;
  std::atomic<bool> noted_ = false;
};

}  // namespace infer_dist
