#pragma once

#include <future>
#include <optional>
#include <string>
#include <vector>

#include "core/program/communicator.h"
#include "kernels/backends/cuda_backend.h"
#include "launcher/options.h"

namespace infer_dist {

// What a rank sees of its node.
struct RankSite {
  std::string host;
  std::vector<std::string> gpus;  // UUIDs, in the rank's own order
  std::string absence;            // why there are none
  bool broken = false;            // the GPU driver failed
};

struct GpuAssignment {
  std::vector<int> ordinals;  // for each rank, an index into its own list; empty for the CPU
  bool hidden_peers = false;  // a rank cannot see the GPU of another on its node
};

// Gives each rank a GPU that no other has, by UUID and in the order of the node's ranks, or chooses the CPU.
// Every rank computes the same answer, or the same InputError.
GpuAssignment assign_gpus(const std::vector<RankSite>& sites, DeviceChoice choice, bool share);

// Where this rank runs.
struct Placement {
  std::vector<std::string> hosts;  // of every rank
  int node_rank = 0;
  int node_size = 1;
  bool single_host = true;
  int threads = 1;  // to run on its CPUs
  std::optional<CudaDevice> gpu;
  std::shared_future<void> gpu_started;
  int ranks_on_gpu = 1;
  bool any_gpu_shared = false;
  std::string reproducible_on;     // as in JobIdentity
  std::vector<std::string> notes;  // for the start-up summary
};

// On all ranks together, before they start threads. Moves the rank to its CPUs, and begins to start its GPU.
Placement place_rank(Communicator& world, const Options& options);

}  // namespace infer_dist
