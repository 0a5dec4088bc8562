#pragma once

#include <memory>

#include "dist/nccl_group.h"
#include "runtime/placement/placement.h"

namespace infer_dist::runtime {

// A rank's backend, on the device that it was placed on, under the watchdog.
struct RankDevice {
  // Collective.
  RankDevice(Communicator& world, const Placement& placement, const KernelOptions& options);

  // Collective over `world`. Joins the ranks of `group` with NCCL, and tests the result. Null on the CPU, and
  // in a group of one.
  std::unique_ptr<dist::NcclGroup> join_with_nccl(Communicator& world, Communicator& group) const;

  std::unique_ptr<Backend> backend;
  kernels::CudaBackend* cuda = nullptr;  // the backend, if it is a GPU
};

// "NVIDIA H100 (GPU-1b2c3d4e)", or "CPU, 8 threads".
std::string describe_device(const Placement& placement);

}  // namespace infer_dist::runtime
