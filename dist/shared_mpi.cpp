#include "dist/shared_mpi.h"

#include <mpi.h>

#include <numeric>

#include "core/base/error.h"
#include "dist/world.h"

namespace infer_dist::dist {
namespace {

bool started_shared_mpi = false;

void require_success(int status, const char* call) {
  if (status != MPI_SUCCESS) throw Error("{} failed with code {}", call, status);
}

MPI_Comm given_communicator(MpiHandle communicator) {
  require_running_mpi();
  MPI_Comm given = MPI_Comm_f2c(communicator.fortran);
  if (given == MPI_COMM_NULL) throw InputError("the MPI communicator is MPI_COMM_NULL");
  return given;
}

}  // namespace

std::optional<MpiHandle> share_mpi_world() {
  int started = 0;
  require_success(MPI_Initialized(&started), "MPI_Initialized");
  if (started == 0) {
    if (!started_by_launcher()) return std::nullopt;
    start_mpi();
    started_shared_mpi = true;
  }
  require_running_mpi();
  return MpiHandle{MPI_Comm_c2f(MPI_COMM_WORLD)};
}

void end_shared_mpi() {
  int ended = 0;
  require_success(MPI_Finalized(&ended), "MPI_Finalized");
  if (started_shared_mpi && ended == 0) require_success(MPI_Finalize(), "MPI_Finalize");
}

std::vector<int> world_ranks_of(MpiHandle communicator) {
  MPI_Group group = MPI_GROUP_NULL;
  MPI_Group world = MPI_GROUP_NULL;
  int size = 0;
  require_success(MPI_Comm_group(given_communicator(communicator), &group), "MPI_Comm_group");
  require_success(MPI_Comm_group(MPI_COMM_WORLD, &world), "MPI_Comm_group");
  require_success(MPI_Group_size(group, &size), "MPI_Group_size");
  std::vector<int> own(size);
  std::iota(own.begin(), own.end(), 0);
  std::vector<int> in_world(size);
  require_success(MPI_Group_translate_ranks(group, size, own.data(), world, in_world.data()),
                  "MPI_Group_translate_ranks");
  for (MPI_Group* used : {&group, &world}) require_success(MPI_Group_free(used), "MPI_Group_free");
  return in_world;
}

void await_members(MpiHandle communicator) {
  require_success(MPI_Barrier(given_communicator(communicator)), "MPI_Barrier");
}

// The standard has MPI_Finalize delete the attributes of MPI_COMM_SELF before it does anything else.
void call_before_mpi_ends(void (*callback)()) {
  const auto on_delete = [](MPI_Comm, int, void* value, void*) {
    reinterpret_cast<void (*)()>(value)();
    return MPI_SUCCESS;
  };
  int key = MPI_KEYVAL_INVALID;
  require_success(MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_delete, &key, nullptr),
                  "MPI_Comm_create_keyval");
  require_success(MPI_Comm_set_attr(MPI_COMM_SELF, key, reinterpret_cast<void*>(callback)),
                  "MPI_Comm_set_attr");
}

}  // namespace infer_dist::dist
