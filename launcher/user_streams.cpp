#include "launcher/user_streams.h"

#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

namespace infer_dist {
namespace {

bool would_block(int descriptor, short event) {
  pollfd entry{descriptor, event, 0};
  return poll(&entry, 1, 0) == 0;
}

// Opening a named pipe waits for its writer, so one that is not open yet is silent too.
bool is_silent(const struct stat& stream) {
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", error)) {
    const int descriptor = std::stoi(entry.path().filename());
    struct stat open{};
    if (fstat(descriptor, &open) == 0 && open.st_dev == stream.st_dev && open.st_ino == stream.st_ino)
      return would_block(descriptor, POLLIN);
  }
  return true;
}

}  // namespace

std::function<bool()> make_held_up_test(const std::string& input) {
  struct stat source{};
  const bool found = (input == "-" ? fstat(STDIN_FILENO, &source) : stat(input.c_str(), &source)) == 0;
  return [source, is_stream = found && !S_ISREG(source.st_mode)] {
    return would_block(STDOUT_FILENO, POLLOUT) || would_block(STDERR_FILENO, POLLOUT) ||
           (is_stream && is_silent(source));
  };
}

}  // namespace infer_dist
