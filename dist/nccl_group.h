#pragma once

#include <memory>
#include <string>

#include "dist/window.h"

namespace infer_dist {

class NcclGroup : public Communicator {
 public:
  // A symmetric window, in which NCCL 2.27 and later have faster collectives. Each must be given the same
  // offsets on all ranks. All ranks call this together. The memory must be freed after the graphs that use
  // it, and before the group.
  virtual Window make_symmetric_window(int64_t bytes) = 0;
};

// The ranks of `host_group` again, for memory on their current GPUs. Calls go onto `stream` (a
// cudaStream_t) and can be captured; graphs that hold them must be destroyed before the communicator.
// All ranks call this together. `host_group` must outlive the result.
std::unique_ptr<NcclGroup> make_nccl_group(Communicator& host_group, void* stream);

// NCCL refuses two ranks on one GPU, unless each seems to be a host of its own; they then talk over
// sockets. Call it before NCCL starts: it sets variables of the environment.
void let_nccl_share_gpus(int rank, bool single_host);

// Of the library that is loaded, or "none".
std::string nccl_version();

}  // namespace infer_dist
