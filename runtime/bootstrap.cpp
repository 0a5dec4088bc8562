#include "runtime/bootstrap.h"

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <exception>

#include "dist/self_test.h"
#include "dist/watchdog.h"
#include "runtime/build_id.h"
#include "runtime/version.h"

namespace infer_dist::runtime {
namespace {

// Ranks that differ would build different graphs, and then hang or give nonsense.
void require_same_command(Communicator& ranks, const std::vector<std::string>& arguments) {
  std::string command = program_version() + build_id();
  for (const std::string& argument : arguments) command.append(1, '\0').append(argument);
  const std::string first = dist::broadcast_text(ranks, command, 0);
  dist::run_together(ranks, [&] {
    if (command != first) throw InputError("its build or its flags differ from those of rank 0");
  });
}

// How many copies of the program srun has started, or 1 if mpirun or a shell has started it. With --pty, what
// srun has started is a shell.
int copies_from_srun() {
  const char* tasks = std::getenv("SLURM_STEP_NUM_TASKS");
  if (tasks == nullptr || std::getenv("OMPI_COMM_WORLD_SIZE") != nullptr ||
      std::getenv("SLURM_PTY_PORT") != nullptr)
    return 1;
  return static_cast<int>(std::strtol(tasks, nullptr, 10));
}

// The checks with which one rank joins the job. Construct it before the World: it puts a deadline on
// MPI_Init, and must read the environment before MPI_Init changes it.
class StartupChecks {
 public:
  explicit StartupChecks(const std::function<JoinSettings()>& read_settings) {
    try {
      settings_ = read_settings();
    } catch (const InputError&) {
      refusal_ = std::current_exception();
    }
    // Processes can be slow to start on a busy cluster, so start-up gets at least this many seconds, however
    // short --distributed-timeout-seconds is.
    constexpr int32_t shortest = 20;
    // The message cannot name the missing rank, since only the watchdog could tell, and it has not started
    // yet.
    countdown_.emplace(dist::Seconds(std::max(settings_.parallel.timeout_seconds, shortest)),
                       fmt::format("a rank on {} gave up waiting for the others to start: one is stopped or "
                                   "missing, or MPI cannot connect them (see --distributed-timeout-seconds)",
                                   dist::host_name()));
  }

  // Checks the settings on all ranks, starts the watchdog, and self-tests the MPI collectives.
  void finish(const dist::World& world, const std::vector<std::string>& arguments) {
    Communicator& ranks = world.ranks();
    dist::run_together(ranks, [&] { check_settings(ranks.size()); });
    require_same_command(ranks, arguments);
    const std::function<bool()> users_pipes = ranks.rank() == 0 ? settings_.blocked_on_pipe : nullptr;
    world.watchdog().start(ranks, dist::Seconds(settings_.parallel.timeout_seconds), [users_pipes] {
      return would_block(STDOUT_FILENO, POLLOUT) || would_block(STDERR_FILENO, POLLOUT) ||
             (users_pipes && users_pipes());
    });
    dist::self_test(ranks, "MPI");
    countdown_.reset();
  }

 private:
  void check_settings(int ranks) const {
    if (refusal_) std::rethrow_exception(refusal_);
    if (srun_copies_ > 1 && ranks == 1 && !settings_.may_run_alone) {
      throw InputError(
          "srun started {} copies that each run alone; join them with srun --mpi=pmix, or unset "
          "SLURM_STEP_NUM_TASKS if they are separate jobs",
          srun_copies_);
    }
    // Throws if the parallel sizes do not suit the number of ranks. The real choice needs the model.
    engine::choose_layout(settings_.parallel.layout, ranks, ranks, {});
  }

  int srun_copies_ = copies_from_srun();
  JoinSettings settings_;
  std::exception_ptr refusal_;
  std::optional<dist::Countdown> countdown_;
};

std::unique_ptr<dist::World> join_with(std::optional<dist::MpiHandle> communicator,
                                       const std::function<JoinSettings()>& read_settings) {
  StartupChecks checks(read_settings);
  auto world = std::make_unique<dist::World>(communicator);
  abort_on_lone_failure(*world, [&] { checks.finish(*world, {}); });
  return world;
}

}  // namespace

void run_ranks(const std::vector<std::string>& arguments, const std::function<JoinSettings()>& read_flags,
               const std::function<void(const dist::World&)>& task,
               const std::function<void(const dist::World&, const dist::SharedFailure&)>& refused) {
  StartupChecks checks(read_flags);
  const dist::World world;
  try {
    abort_on_lone_failure(world, [&] {
      checks.finish(world, arguments);
      task(world);
    });
  } catch (const dist::SharedFailure& failure) {
    refused(world, failure);
  }
}

std::unique_ptr<dist::World> join_world(const RuntimeConfig& config,
                                        std::optional<dist::MpiHandle> communicator) {
  return join_with(communicator, [&] {
    check_config(config);
    return JoinSettings{.parallel = config.parallel, .may_run_alone = communicator.has_value()};
  });
}

std::unique_ptr<dist::World> join_world(const JoinSettings& settings,
                                        std::optional<dist::MpiHandle> communicator) {
  return join_with(communicator, [&] { return settings; });
}

void abort_on_lone_failure(const dist::World& world, const std::function<void()>& task) {
  try {
    task();
  } catch (const dist::SharedFailure&) {
    throw;
  } catch (const std::exception& error) {
    const Communicator& ranks = world.ranks();
    world.watchdog().fail((ranks.size() > 1 ? dist::name_rank(ranks.rank()) + ": " : "") +
                          dist::cause_of(error));
  }
}

bool would_block(int descriptor, short event) {
  pollfd entry{descriptor, event, 0};
  return poll(&entry, 1, 0) == 0;
}

}  // namespace infer_dist::runtime
