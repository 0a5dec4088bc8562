#pragma once

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <vector>

#include "frontend/protocol/request_line.h"

// Finds a poison request, one that crashes the engine on every run, so that the rest of the job can finish.
// docs/journal.md describes the procedure.

namespace infer_dist::frontend {

// The requests that were running at some moment: the `requests` unanswered ones between two input lines.
struct CrashSnapshot {
  int64_t first_line = 0;
  int64_t last_line = 0;
  int64_t requests = 0;
  // Set only for a quarantined request that ran alone: its label's hash, and how many tokens it had
  // generated.
  uint64_t alone = 0;
  int64_t tokens = 0;

  bool operator==(const CrashSnapshot&) const = default;
};

// Narrows down which request crashes the engine. The suspects are the input lines up to `last_line`. They
// never share a batch with later lines, and at most `group` of them run at a time.
struct Quarantine {
  int64_t last_line = 0;
  int64_t group = 0;
};

// The .crashes file, with a line for each engine failure. A kill from outside writes no line, so it makes no
// request a suspect.
class CrashLog {
 public:
  explicit CrashLog(std::filesystem::path path);

  const std::filesystem::path& path() const { return path_; }
  // Reads the file if it exists, and skips lines that it cannot parse.
  void load();
  void remove();

  // Empty until two crashes in a row have had a request in common. Each further crash makes the groups
  // smaller.
  Quarantine quarantine() const;
  // Whether the request has crashed the engine twice, running alone and at the same token.
  bool is_poison(const RequestLabel& label) const;

  // Called before each step, so that `note_crash` knows what was running.
  void track(const CrashSnapshot& snapshot);
  // Appends the latest snapshot to the file, at most once per run. Safe on any thread and in a signal
  // handler.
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

}  // namespace infer_dist::frontend
