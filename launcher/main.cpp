#include <csignal>

#include "launcher/api_key_guard.h"
#include "launcher/commands.h"
#include "launcher/stop_signals.h"
#include "launcher/user_streams.h"
#include "runtime/bootstrap.h"
#include "runtime/log.h"

namespace infer_dist::launcher {
namespace {

int run_command(const dist::World& world, const Options& options) {
  if (options.command != Command::job) release_stop_signals();
  switch (options.command) {
    case Command::job: return run_job(world, options);
    case Command::convert: return run_convert(world, options);
    case Command::plan: return run_plan(world, options);
    case Command::bench: return run_bench(world, options);
    case Command::serve: return run_serve(world, options);
    case Command::show_text: break;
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
    return runtime::JoinSettings{.parallel = options.config.parallel,
                                 .may_run_alone = options.command == Command::show_text,
                                 .blocked_on_pipe = make_blocked_pipe_test(options.inputs)};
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
