#include <csignal>

#include "dist/agreement.h"
#include "launcher/commands.h"
#include "launcher/log.h"

namespace infer_dist {
namespace {

// Ranks that differ would build different graphs, and hang or give nonsense.
void require_same_command(Communicator& ranks, const std::vector<std::string>& arguments) {
  std::string command = program_version();
  for (const std::string& argument : arguments) command.append(1, '\0').append(argument);
  const std::string first = broadcast_text(ranks, command, 0);
  run_together(ranks, [&] {
    if (command != first) throw InputError("its version or its flags differ from those of rank 0");
  });
}

int run_command(const World& world, const std::vector<std::string>& arguments) {
  Communicator& ranks = world.ranks();
  Options options;
  run_together(ranks, [&] {
    options = parse_options(arguments);
    if (options.tensor_parallel_size.value_or(ranks.size()) != ranks.size()) {
      throw InputError("--tensor-parallel-size is {0}, but the job has {1}; start it with mpirun -np {0}",
                       *options.tensor_parallel_size, count_of(ranks.size(), "rank"));
    }
  });
  require_same_command(ranks, arguments);
  switch (options.command) {
    case Command::job: return run_job(world, options);
    case Command::convert: return run_convert(world, options);
    case Command::bench: return run_bench(world, options);
    case Command::show_text: break;
  }
  run_on_first(ranks, [&] { print_result(options.text); });
  return exit_code::complete;
}

int run_world(const std::vector<std::string>& arguments) {
  // A closed pipe or a file that grows past its limit should be an error with a message.
  for (const int number : {SIGPIPE, SIGXFSZ}) {
    if (std::signal(number, SIG_IGN) == SIG_ERR) throw Error("cannot ignore signal {}", number);
  }
  const World world;
  int code = exit_code::failed;
  try {
    abort_on_lone_failure(world, [&] { code = run_command(world, arguments); });
  } catch (const SharedFailure& failure) {
    // mpirun ends the job when the first rank exits, so the others wait until this has been said.
    run_on_first(world.ranks(), [&] { say(std::string("error: ") + failure.what()); });
    code = failure.bad_input() ? exit_code::bad_input : exit_code::failed;
  }
  return code;
}

}  // namespace
}  // namespace infer_dist

int main(int argc, char** argv) {
  try {
    return infer_dist::run_world({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    static_cast<void>(std::fprintf(stderr, "error: %s\n", error.what()));
    return infer_dist::exit_code::failed;
  }
}
