#pragma once

#include <memory>
#include <vector>

#include "dist/host_group.h"

namespace infer_dist {

// A group whose ranks are threads of this process, one communicator for each. It is as strict as NCCL is
// silent: calls that differ between ranks are an error on all of them, and so is waiting for a rank whose
// communicator has been destroyed. A send always waits for its receiver.
std::vector<std::unique_ptr<HostGroup>> make_thread_group(int size);

}  // namespace infer_dist
