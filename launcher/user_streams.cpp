#include "launcher/user_streams.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <vector>

#include "core/base/error.h"
#include "runtime/bootstrap.h"

namespace infer_dist::launcher {
namespace {

// Read before MPI starts, which may set mpirun's variables in a process that runs alone.
const bool started_by_mpirun = std::getenv("OMPI_COMM_WORLD_SIZE") != nullptr;

// The descriptor that leads to the user's standard output; see `reserve_standard_output`.
std::atomic<int> users_output = STDOUT_FILENO;

// Whether the input is a pipe or a terminal, rather than a file, a folder or a pattern.
bool stat_stream(const std::filesystem::path& input, struct stat& status) {
  return (input == "-" ? fstat(STDIN_FILENO, &status) : stat(input.c_str(), &status)) == 0 &&
         !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode);
}

// Whether a pipe or terminal has nothing to read. Opening a named pipe waits for its writer, so one that this
// process has not opened yet counts too.
bool is_silent(const struct stat& stream) {
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", error)) {
    const int descriptor = std::stoi(entry.path().filename());
    struct stat open{};
    if (fstat(descriptor, &open) == 0 && open.st_dev == stream.st_dev && open.st_ino == stream.st_ino)
      return runtime::would_block(descriptor, POLLIN);
  }
  return true;
}

}  // namespace

std::function<bool()> make_blocked_pipe_test(std::span<const std::filesystem::path> inputs) {
  std::vector<struct stat> streams;
  for (const std::filesystem::path& input : inputs) {
    struct stat status{};
    if (stat_stream(input, status)) streams.push_back(status);
  }
  return [streams] {
    return runtime::would_block(users_output, POLLOUT) || std::ranges::any_of(streams, is_silent);
  };
}

bool names_standard_output(std::string_view path) {
  return path == "-" || path == "/dev/stdout" || path == "/dev/fd/1" || path == "/proc/self/fd/1";
}

std::FILE* reserve_standard_output(std::string& other_output) {
  const int descriptor = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  std::FILE* stream = descriptor < 0 ? nullptr : fdopen(descriptor, "w");
  // The process was started with standard output closed. A job with -o does not need it, and any other job
  // fails at its first write.
  if (stream == nullptr) return stdout;
  users_output = descriptor;
  if (other_output != "-" && names_standard_output(other_output))
    other_output = fmt::format("/dev/fd/{}", descriptor);
  if (dup2(STDERR_FILENO, STDOUT_FILENO) < 0 || std::setvbuf(stdout, nullptr, _IOLBF, 0) != 0)
    throw Error("cannot send the libraries' output to standard error");
  return stream;
}

void print_result(const std::string& text, std::FILE* output) {
  if (std::fputs(text.c_str(), output) < 0 || std::fflush(output) != 0)
    throw Error("cannot write to standard output");
}

// mpirun gives a rank a terminal or an unnamed pipe. Anything else means that a wrapper script has redirected
// the output past mpirun.
bool mpirun_forwards_output() {
  std::error_code error;
  const std::string target =
      std::filesystem::read_symlink(fmt::format("/proc/self/fd/{}", users_output.load()), error);
  return started_by_mpirun && (isatty(users_output) != 0 || target.starts_with("pipe:"));
}

std::chrono::milliseconds signal_delay_after(std::span<const std::filesystem::path> inputs) {
  // Ctrl-C signals the producer and the job at once, but the job takes a moment to notice.
  constexpr std::chrono::milliseconds noticing{100};
  const bool reads_pipe = std::ranges::any_of(inputs, [](const std::filesystem::path& input) {
    struct stat status{};
    return stat_stream(input, status);
  });
  if (!started_by_mpirun || !reads_pipe) return noticing;
  // An mpirun that is told to end closes its ranks' standard input, sleeps this many seconds, and only then
  // sends them SIGTERM.
  const char* setting = std::getenv("OMPI_MCA_odls_base_sigkill_timeout");
  const std::chrono::seconds sleep(
      setting == nullptr ? 1 : std::clamp(std::strtol(setting, nullptr, 10), 0L, 60L));
  return sleep + 3 * noticing;
}

}  // namespace infer_dist::launcher
