#include "frontend/journal/crash_log.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <sstream>
#include <utility>

#include "frontend/io/replace_file.h"

namespace infer_dist::frontend {
namespace {

constexpr int crash_line_version = 1;
// Each round divides the group size by this. More rounds cost restarts, and smaller groups cost throughput.
constexpr int64_t quarantine_shrinkage = 16;

}  // namespace

CrashLog::CrashLog(std::filesystem::path path) : path_(std::move(path)) {}

void CrashLog::load() {
  if (!path_exists(path_)) return;
  std::istringstream lines(read_file(path_));
  for (std::string line; std::getline(lines, line);) {
    std::istringstream words(line);
    int version = 0;
    CrashSnapshot snapshot;
    words >> version >> snapshot.first_line >> snapshot.last_line >> snapshot.requests >> snapshot.tokens >>
        std::hex >> snapshot.alone;
    if (words && version == crash_line_version) earlier_.push_back(snapshot);
  }
}

void CrashLog::remove() {
  remove_if_present(path_);
  earlier_.clear();
}

Quarantine CrashLog::quarantine() const {
  if (earlier_.size() < 2) return {};
  const CrashSnapshot& last = earlier_.back();
  if (earlier_[earlier_.size() - 2].last_line < last.first_line) return {};
  return {last.last_line, std::max<int64_t>(last.requests / quarantine_shrinkage, 1)};
}

bool CrashLog::is_poison(const RequestLabel& label) const {
  return std::ranges::any_of(earlier_, [&](const CrashSnapshot& snapshot) {
    return snapshot.first_line == label.line && snapshot.alone == label.hash &&
           std::ranges::count(earlier_, snapshot) > 1;
  });
}

void CrashLog::track(const CrashSnapshot& snapshot) {
  first_line_ = snapshot.first_line;
  last_line_ = snapshot.last_line;
  requests_ = snapshot.requests;
  alone_ = snapshot.alone;
  tokens_ = snapshot.tokens;
}

void CrashLog::note_crash() {
  if (requests_ == 0 || noted_.exchange(true)) return;
  std::array<char, 128> line{};
  const size_t size =
      fmt::format_to_n(line.data(), line.size(), "{} {} {} {} {} {:016x}\n", crash_line_version,
                       first_line_.load(), last_line_.load(), requests_.load(), tokens_.load(), alone_.load())
          .size;
  // Errors are ignored: the process is about to end, and a lost line only costs one more crash.
  const int descriptor = open(path_.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
  if (descriptor < 0) return;
  if (write(descriptor, line.data(), size) > 0) fsync(descriptor);
  close(descriptor);
}

}  // namespace infer_dist::frontend
