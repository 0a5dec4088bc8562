#pragma once

#include <memory>
#include <vector>

#include "dist/activity.h"
#include "dist/host_group.h"

namespace infer_dist {

// A group whose ranks are threads of this process, one communicator for each. It is as strict as NCCL is
// silent: calls that differ between ranks are an error on all of them, and so is waiting for a rank whose
// communicator has been destroyed. A send always waits for its receiver.
std::vector<std::unique_ptr<HostGroup>> make_thread_group(int size);

// The world of a process that runs without MPI. `activity_of` gives `activity` for it, so that the watchdog
// sees this rank's kernels and waits for the GPU.
std::unique_ptr<HostGroup> make_single_rank_world(Activity* activity);

}  // namespace infer_dist
