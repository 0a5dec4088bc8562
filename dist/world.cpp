#include "dist/world.h"

#include <mpi.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdlib>

#include "core/base/error.h"
#include "dist/mpi_group.h"
#include "dist/thread_group.h"
#include "dist/watchdog.h"

namespace infer_dist {
namespace {

// Whether mpirun or srun started this process. Without a launcher, MPI_Init would start a daemon, which is
// slow and fails inside some SLURM steps.
bool started_by_launcher() {
  return std::ranges::any_of(std::array{"OMPI_COMM_WORLD_SIZE", "PMIX_RANK", "PMI_RANK"},
                             [](const char* name) { return std::getenv(name) != nullptr; });
}

}  // namespace

World::World() : uses_mpi_(started_by_launcher()), watchdog_(std::make_unique<Watchdog>()) {
  if (!uses_mpi_) {
    ranks_ = make_single_rank_world(&watchdog_->activity());
    return;
  }
  int started = 0;
  if (MPI_Initialized(&started) != MPI_SUCCESS || started != 0)
    throw InputError("this process has started MPI before, which can be done only once");
  int provided = 0;
  if (MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &provided) != MPI_SUCCESS)
    throw Error("MPI failed to start");
  if (provided < MPI_THREAD_MULTIPLE) throw Error("this MPI library allows no calls from several threads");
  ranks_ = make_mpi_world(&watchdog_->activity());
}

World::~World() {
  watchdog_->announce_leaving();
  const ActivityScope waiting(&watchdog_->activity(), ActivityKind::peers);
  if (uses_mpi_ && MPI_Finalize() != MPI_SUCCESS)
    static_cast<void>(std::fputs("warning: MPI_Finalize failed\n", stderr));
}

std::string host_name() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  if (gethostname(name.data(), HOST_NAME_MAX) != 0) throw Error("cannot read this host's name");
  return name.data();
}

std::string mpi_version() {
  std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> text{};
  int length = 0;
  if (MPI_Get_library_version(text.data(), &length) != MPI_SUCCESS) throw Error("MPI gives no version");
  const std::string_view all = text.data();
  return std::string(all.substr(0, all.find_first_of(",\n")));
}

}  // namespace infer_dist
