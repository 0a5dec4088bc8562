#include <csignal>

#include "launcher/api_key_guard.h"
#include "launcher/commands.h"
#include "launcher/stop_signals.h"
#include "runtime/bootstrap.h"
#include "runtime/log.h"

namespace infer_dist {
namespace {

int run_command(const World& world, const Options& options) {
  if (options.command != Command::job) release_stop_signals();
  switch (options.command) {
    case Command::job: return run_job(world, options);
    case Command::convert: return run_convert(world, options);
    case Command::plan: return run_plan(world, options);
    case Command::bench: return run_bench(world, options);
    case Command::serve: return run_serve(world, options);
    case Command::show_text: break;
  }
  run_on_first(world.ranks(), [&] { print_result(options.text); });
  return exit_code::complete;
}

int run_world(const std::vector<std::string>& arguments) {
  catch_stop_signals();
  // A closed pipe or a file that grows past its limit should be an error with a message.
  for (const int number : {SIGPIPE, SIGXFSZ}) {
    if (std::signal(number, SIG_IGN) == SIG_ERR) throw Error("cannot ignore signal {}", number);
  }
  int code = exit_code::failed;
  run_ranks(
      arguments, parse_options,
      [&](const World& world, const Options& options) { code = run_command(world, options); },
      [&](const World& world, const SharedFailure& failure) {
        // mpirun ends the job when the first rank exits, so the others wait until this has been said.
        run_on_first(world.ranks(), [&] { say(std::string("error: ") + failure.what()); });
        code = failure.bad_input() ? exit_code::bad_input : exit_code::failed;
      });
  return code;
}

}  // namespace
}  // namespace infer_dist

int main(int argc, char** argv) {
  try {
    const std::vector<std::string> arguments(argv + 1, argv + argc);
    infer_dist::hide_api_key({argv, argv + argc});
    return infer_dist::run_world(arguments);
  } catch (const std::exception& error) {
    static_cast<void>(std::fprintf(stderr, "error: %s\n", error.what()));
    return infer_dist::exit_code::failed;
  }
}
