#include "dist/world.h"

#include <mpi.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdio>
#include <cstdlib>

#include "core/base/error.h"
#include "dist/agreement.h"
#include "dist/thread_group.h"
#include "dist/watchdog.h"

namespace infer_dist::dist {

bool started_by_launcher() {
  return std::ranges::any_of(std::array{"OMPI_COMM_WORLD_SIZE", "PMIX_RANK", "PMI_RANK"},
                             [](const char* name) { return std::getenv(name) != nullptr; });
}

void start_mpi() {
  int started = 0;
  if (MPI_Initialized(&started) != MPI_SUCCESS || started != 0)
    throw InputError("this process has started MPI before, which can be done only once");
  int provided = 0;
  if (MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &provided) != MPI_SUCCESS)
    throw Error("MPI failed to start");
  if (provided < MPI_THREAD_MULTIPLE) throw Error("this MPI library allows no calls from several threads");
}

void require_running_mpi() {
  int started = 0;
  int ended = 0;
  if (MPI_Initialized(&started) != MPI_SUCCESS || MPI_Finalized(&ended) != MPI_SUCCESS || started == 0 ||
      ended != 0)
    throw InputError("an MPI communicator was given, but MPI is not running");
  int provided = 0;
  if (MPI_Query_thread(&provided) != MPI_SUCCESS || provided < MPI_THREAD_MULTIPLE)
    throw InputError("MPI must be started with MPI_THREAD_MULTIPLE");
}

World::World(std::optional<MpiHandle> communicator)
    : owns_mpi_(!communicator && started_by_launcher()), watchdog_(std::make_unique<Watchdog>()) {
  Activity* const activity = &watchdog_->activity();
  if (communicator) {
    require_running_mpi();
    ranks_ = duplicate_mpi_group(*communicator, activity);
  } else if (owns_mpi_) {
    start_mpi();
    ranks_ = make_mpi_world(activity);
  } else {
    ranks_ = make_single_rank_world(activity);
  }
}

// No rank may close its watchdog's connection before all have announced that they are leaving, so the last
// call is a collective.
World::~World() {
  watchdog_->announce_leaving();
  const ActivityScope waiting(&watchdog_->activity(), ActivityKind::peers);
  try {
    if (!owns_mpi_) {
      gather_counts(*ranks_, 0);
    } else if (MPI_Finalize() != MPI_SUCCESS) {
      throw Error("MPI_Finalize failed");
    }
  } catch (const std::exception& error) {
    static_cast<void>(std::fprintf(stderr, "warning: %s\n", error.what()));
  }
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

}  // namespace infer_dist::dist
