#pragma once

#include <memory>
#include <vector>

#include "dist/activity.h"
#include "dist/host_group.h"

namespace infer_dist::dist {

// Makes a group whose ranks are threads of this process, and returns a communicator for each rank. Where NCCL
// would hang or give garbage, this group throws: on all ranks if their collectives differ, and on a rank that
// waits for one whose communicator has been destroyed. `send` always waits for its receiver.
std::vector<std::unique_ptr<HostGroup>> make_thread_group(int size);

// The world of a process that runs without MPI. `activity_of` returns `activity` for it, so that the watchdog
// still sees this rank's kernels and its waits for the GPU.
std::unique_ptr<HostGroup> make_single_rank_world(Activity* activity);

}  // namespace infer_dist::dist
