#pragma once

#include <memory>
#include <string>

#include "dist/window.h"

namespace infer_dist::dist {

// A communicator for GPU memory, over NCCL.
class NcclGroup : public Communicator {
 public:
  // Allocates and registers symmetric memory, on which NCCL 2.27 and later have faster collectives. All ranks
  // must call this, and must use the same offsets in each collective. Free the memory after the CUDA graphs
  // that use it, and before the group.
  virtual Window make_symmetric_window(int64_t bytes) = 0;
};

// Makes an NCCL communicator with the ranks of `host_group`, each on its current GPU. All of them must call
// this, and `host_group` must outlive the result. Collectives are launched on `stream`, a cudaStream_t. They
// can be captured, and the CUDA graphs that hold them must be destroyed before the communicator.
std::unique_ptr<NcclGroup> make_nccl_group(Communicator& host_group, void* stream);

// NCCL refuses two ranks on one GPU. This makes each rank pose as a separate host, so they talk over sockets.
// It sets environment variables, so call it before NCCL starts.
void let_nccl_share_gpus(int rank, bool single_host);

// The version of the NCCL library that is loaded, or "none" in a build without CUDA.
std::string nccl_version();

}  // namespace infer_dist::dist
