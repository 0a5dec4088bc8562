#include "runtime/bootstrap.h"

#include <cstdlib>

#include "dist/self_test.h"
#include "dist/watchdog.h"
#include "launcher/commands.h"
#include "launcher/user_streams.h"
#include "runtime/build_id.h"
#include "runtime/version.h"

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
std::unique_ptr<Countdown> limit_the_start(const std::vector<std::string>& arguments, OptionReader read) {
  constexpr int32_t shortest = 20;
  int32_t seconds = 0;
  try {
    seconds = std::max(read(arguments).distributed_timeout_seconds, shortest);
  } catch (const InputError&) {
    seconds = Options().distributed_timeout_seconds;  // the ranks report it together
  }
  return std::make_unique<Countdown>(
      Seconds(seconds), fmt::format("a rank on {} gave up waiting for the others to start: one is stopped or "
                                    "missing, or MPI cannot connect them (see --distributed-timeout-seconds)",
                                    host_name()));
}

// Reads the flags, and leaves the ranks connected, tested and watched.
Options join_ranks(const World& world, const std::vector<std::string>& arguments, OptionReader read,
                   int srun_copies) {
  Communicator& ranks = world.ranks();
  Options options;
  run_together(ranks, [&] {
    options = read(arguments);
    if (srun_copies > 1 && ranks.size() == 1 && options.command != Command::show_text) {
      throw InputError(
          "srun started {} copies that each run alone; join them with srun --mpi=pmix, or unset "
          "SLURM_STEP_NUM_TASKS if they are separate jobs",
          srun_copies);
    }
    choose_layout(layout_flags(options), ranks.size(), ranks.size(), {});  // refuses sizes that do not suit
  });
  require_same_command(ranks, arguments);
  world.watchdog().start(
      ranks, Seconds(options.distributed_timeout_seconds),
      make_held_up_test(ranks.rank() == 0 ? options.inputs : std::vector<std::filesystem::path>()));
  self_test(ranks, "MPI");
  return options;
}

}  // namespace

void run_ranks(const std::vector<std::string>& arguments, OptionReader read,
               const std::function<void(const World&, const Options&)>& task,
               const std::function<void(const World&, const SharedFailure&)>& refused) {
  const int srun_copies = copies_from_srun();
  std::unique_ptr<Countdown> start = limit_the_start(arguments, read);
  const World world;
  try {
    abort_on_lone_failure(world, [&] {
      const Options options = join_ranks(world, arguments, read, srun_copies);
      start.reset();
      task(world, options);
    });
  } catch (const SharedFailure& failure) {
    refused(world, failure);
  }
}

}  // namespace infer_dist
