#include "launcher/api_key_guard.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <sstream>

#include "core/base/error.h"

namespace infer_dist::launcher {
namespace {

// Empty if the process has ended or /proc hides it, in which case other users cannot read it either.
std::string process_file(pid_t process, const char* name) {
  std::ostringstream text;
  text << std::ifstream(fmt::format("/proc/{}/{}", process, name)).rdbuf();
  return text.str();
}

// Returns 0 if the process has no parent, or cannot be read.
pid_t parent_process(pid_t process) {
  constexpr std::string_view label = "\nPPid:";
  const std::string status = process_file(process, "status");
  const size_t found = status.find(label);
  return found == std::string::npos ? 0 : std::stoi(status.substr(found + label.size()));
}

// Whether the key appears as a whole word: an argument, a value after '=', or a word of a shell script. A
// short key inside a longer word is a coincidence, and gives nothing away.
bool shows_as_word(std::string_view command_line, std::string_view key) {
  const auto is_break = [&](size_t at) {
    using namespace std::string_view_literals;
    return at >= command_line.size() ||
           "\0 \t\n=,;&|()<>'\""sv.find(command_line[at]) != std::string_view::npos;
  };
  for (size_t at = 0; (at = command_line.find(key, at)) != std::string_view::npos; ++at) {
    if (at > 0 && is_break(at - 1) && is_break(at + key.size())) return true;
  }
  return false;
}

// Whether our arguments are also in the command line of mpirun or srun, which we cannot inspect if it runs on
// another host. With --pty, srun has started only a shell.
bool has_arguments_from_launcher() {
  const auto is_set = [](const char* name) { return std::getenv(name) != nullptr; };
  return is_set("OMPI_COMM_WORLD_SIZE") ||
         (!is_set("SLURM_PTY_PORT") &&
          std::ranges::any_of(std::array{"SLURM_STEP_NUM_TASKS", "PMIX_RANK", "PMI_RANK"}, is_set));
}

}  // namespace

void hide_api_key(std::span<char*> arguments) {
  const auto hide = [](char* value) { std::memset(value, '*', std::strlen(value)); };
  for (size_t index = 0; index < arguments.size(); ++index) {
    const std::string_view argument = arguments[index];
    const std::string_view flag = argument.substr(0, argument.find('='));
    if (flag != "--api-key" && flag != "--api_key") continue;  // the flag parser takes both spellings
    if (flag.size() < argument.size()) {
      hide(arguments[index] + flag.size() + 1);
    } else if (index + 1 < arguments.size()) {
      hide(arguments[index + 1]);
    }
  }
}

void require_private_api_key(std::string_view key, bool from_flag) {
  const auto refuse = [&](const std::string& place) {
    throw InputError(
        "{} is in the command line of {}, where other users can read it; choose a new key, and "
        "give it only with `export INFER_DIST_API_KEY=...`",
        from_flag ? "the value of --api-key" : "the value of INFER_DIST_API_KEY", place);
  };
  if (from_flag && has_arguments_from_launcher()) refuse("mpirun or srun");
  for (pid_t process = getppid(); process > 0; process = parent_process(process)) {
    const std::string command_line = process_file(process, "cmdline");
    if (shows_as_word(command_line, key)) refuse(fmt::format("process {}, which started this one", process));
  }
}

}  // namespace infer_dist::launcher
