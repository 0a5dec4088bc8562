#pragma once

#include "dist/activity.h"
#include "dist/host_group.h"

namespace infer_dist::dist {

// An MPI communicator as its Fortran handle, a plain integer, so that this header needs no mpi.h.
// `MPI_Comm_c2f` gives the handle in C, and `Comm.py2f` in mpi4py.
struct MpiHandle {
  int32_t fortran = 0;
};

// MPI_COMM_WORLD as a HostGroup. MPI must have been initialised, and groups that are split from this one must
// be destroyed before it is finalised.
//
// With more than one rank, blocking calls are marked in `activity`, so only the main thread may make them.
// `post` and `poll` are not marked, and any thread may call them.
std::unique_ptr<HostGroup> make_mpi_world(Activity* activity);

// Like `make_mpi_world`, but for a duplicate (MPI_Comm_dup) of the caller's `communicator`, which is itself
// neither changed nor freed. All of its ranks must call this.
std::unique_ptr<HostGroup> duplicate_mpi_group(MpiHandle communicator, Activity* activity);

}  // namespace infer_dist::dist
