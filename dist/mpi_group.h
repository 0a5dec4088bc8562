#pragma once

#include "dist/activity.h"
#include "dist/host_group.h"

namespace infer_dist {

// MPI_COMM_WORLD as a HostGroup. MPI must have been initialised, and groups that are split from this one must
// be destroyed before it is finalised.
//
// With more than one rank, blocking calls are marked in `activity`, so only the main thread may make them.
// `post` and `poll` are not marked, and any thread may call them.
std::unique_ptr<HostGroup> make_mpi_world(Activity* activity);

}  // namespace infer_dist
