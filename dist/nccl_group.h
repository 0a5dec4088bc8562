#pragma once

#include <memory>

#include "core/communicator.h"

namespace infer_dist {

// The ranks of `host_group` again, for memory on their current GPUs. Calls go onto `stream` (a
// cudaStream_t) and can be captured; graphs that hold them must be destroyed before the communicator.
// All ranks call this together.
std::unique_ptr<Communicator> make_nccl_group(Communicator& host_group, void* stream);

// NCCL refuses two ranks on one GPU, unless each seems to be a host of its own; they then talk over
// sockets. Call it before NCCL starts: it sets variables of the environment.
void let_nccl_share_gpus(int rank, bool single_host);

}  // namespace infer_dist
