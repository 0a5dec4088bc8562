#include <csignal>

#include "launcher/api_key_guard.h"
#include "launcher/command_table.h"
#include "launcher/commands.h"
#include "launcher/stop_signals.h"
#include "launcher/user_streams.h"
#include "runtime/bootstrap.h"
#include "runtime/log.h"

namespace infer_dist::launcher {
namespace {

int run_command(const dist::World& world, const Options& options) {
  if (options.command != Command::job) release_stop_signals();
  if (world.ranks().rank() == 0) {
    for (const std::string& note : options.notes) runtime::say("note: " + note);
  }
  for (const CommandEntry& entry : command_table()) {
    if (entry.command == options.command) return entry.run(world, options);
  }
  dist::run_on_first(world.ranks(), [&] { print_result(options.text); });
  return exit_code::complete;
}

int run_world(const std::vector<std::string>& arguments) {
  catch_stop_signals();
  // By default these signals kill the process without a message. If they are ignored, the write that raised
  // them fails instead, and that error is reported.
  for (const int number : {SIGPIPE, SIGXFSZ}) {
    if (std::signal(number, SIG_IGN) == SIG_ERR) throw Error("cannot ignore signal {}", number);
  }
  int code = exit_code::failed;
  Options options;
  const auto read_flags = [&] {
    options = parse_options(arguments);
    runtime::JoinSettings settings{
        .parallel = options.config.parallel,
        .may_run_alone = options.command == Command::show_text || options.command == Command::status,
        .blocked_on_pipe = make_blocked_pipe_test(options.inputs)};
    // The layout that `plan` is given is that of the planned job, not of this process.
    if (options.command == Command::plan) settings.parallel.layout = {};
    return settings;
  };
  runtime::run_ranks(
      arguments, read_flags, [&](const dist::World& world) { code = run_command(world, options); },
      [&](const dist::World& world, const dist::SharedFailure& failure) {
        // mpirun kills the job as soon as any rank exits with an error, so all wait until rank 0 has printed
        // the message.
        dist::run_on_first(world.ranks(), [&] { runtime::say(std::string("error: ") + failure.what()); });
        code = failure.bad_input() ? exit_code::bad_input : exit_code::failed;
      });
  return code;
}

}  // namespace
}  // namespace infer_dist::launcher

int main(int argc, char** argv) {
  try {
    const std::vector<std::string> arguments(argv + 1, argv + argc);
    infer_dist::launcher::hide_api_key({argv, argv + argc});
    return infer_dist::launcher::run_world(arguments);
  } catch (const std::exception& error) {
    static_cast<void>(std::fprintf(stderr, "error: %s\n", error.what()));
    return infer_dist::launcher::exit_code::failed;
  }
}
