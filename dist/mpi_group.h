#pragma once

#include "dist/activity.h"
#include "dist/host_group.h"

namespace infer_dist {

// All ranks of the job, once MPI has started. If there are several, their waits are marked in `activity`;
// `post` and `poll` are not, so any thread may call those. Groups that are split off must be destroyed
// before MPI ends.
std::unique_ptr<HostGroup> make_mpi_world(Activity* activity);

}  // namespace infer_dist
