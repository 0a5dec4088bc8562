#include <csignal>
#include <cstdlib>

#include "dist/agreement.h"
#include "dist/self_test.h"
#include "dist/watchdog.h"
#include "launcher/build_id.h"
#include "launcher/commands.h"
#include "launcher/log.h"
#include "launcher/stop_signals.h"
#include "launcher/user_streams.h"

namespace infer_dist {
namespace {

// Ranks that differ would build different graphs, and hang or give nonsense.
void require_same_command(Communicator& ranks, const std::vector<std::string>& arguments) {
  std::string command = program_version() + build_id();
  for (const std::string& argument : arguments) command.append(1, '\0').append(argument);
  const std::string first = broadcast_text(ranks, command, 0);
  run_together(ranks, [&] {
    if (command != first) throw InputError("its build or its flags differ from those of rank 0");
  });
}

// How many copies of the program srun has started, or 1 if something else has. Call it before MPI starts,
// which may set mpirun's variables. With --pty, srun has started a shell.
int copies_from_srun() {
  const char* tasks = std::getenv("SLURM_STEP_NUM_TASKS");
  if (tasks == nullptr || std::getenv("OMPI_COMM_WORLD_SIZE") != nullptr ||
      std::getenv("SLURM_PTY_PORT") != nullptr)
    return 1;
  return static_cast<int>(std::strtol(tasks, nullptr, 10));
}

// Until the watchdog runs, nobody can tell which rank is missing. Processes can be slow to start on a busy
// cluster, so a short deadline is not held against them.
std::unique_ptr<Countdown> limit_the_start(const std::vector<std::string>& arguments) {
  constexpr int32_t shortest = 20;
  int32_t seconds = 0;
  try {
    seconds = std::max(parse_options(arguments).distributed_timeout_seconds, shortest);
  } catch (const InputError&) {
    seconds = Options().distributed_timeout_seconds;  // the ranks report it together
  }
  return std::make_unique<Countdown>(
      Seconds(seconds), fmt::format("a rank on {} gave up waiting for the others to start: one is stopped or "
                                    "missing, or MPI cannot connect them (see --distributed-timeout-seconds)",
                                    host_name()));
}

// Reads the flags, and leaves the ranks connected, tested and watched.
Options join_ranks(const World& world, const std::vector<std::string>& arguments, int srun_copies) {
  Communicator& ranks = world.ranks();
  Options options;
  run_together(ranks, [&] {
    options = parse_options(arguments);
    if (srun_copies > 1 && ranks.size() == 1 && options.command != Command::show_text) {
      throw InputError(
          "srun started {} copies that each run alone; join them with srun --mpi=pmix, or unset "
          "SLURM_STEP_NUM_TASKS if they are separate jobs",
          srun_copies);
    }
    choose_layout(layout_flags(options), ranks.size(), ranks.size(), {});  // refuses sizes that do not suit
  });
  require_same_command(ranks, arguments);
  world.watchdog().start(ranks, Seconds(options.distributed_timeout_seconds),
                         make_held_up_test(ranks.rank() == 0 ? options.input : ""));
  self_test(ranks, "MPI");
  return options;
}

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
  const int srun_copies = copies_from_srun();
  std::unique_ptr<Countdown> start = limit_the_start(arguments);
  const World world;
  int code = exit_code::failed;
  try {
    abort_on_lone_failure(world, [&] {
      const Options options = join_ranks(world, arguments, srun_copies);
      start.reset();
      code = run_command(world, options);
    });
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
