#pragma once

#include <future>
#include <optional>
#include <string>
#include <vector>

#include "core/program/communicator.h"
#include "kernels/backends/cuda_backend.h"
#include "runtime/config/config.h"

namespace infer_dist::runtime {

// A rank's host and the GPUs that it can see. The ranks exchange these to assign the GPUs.
struct RankSite {
  std::string host;
  std::vector<std::string> gpus;  // UUIDs, by the rank's CUDA ordinals
  std::string absence;            // why it sees no GPU
  bool broken = false;            // the GPU driver failed
};

struct GpuAssignment {
  std::vector<int> ordinals;  // by rank: an index into its own `gpus`; empty for the CPU
  bool hidden_peers = false;  // a rank cannot see the GPU of another on its node
};

// Gives each rank a GPU of its own, unless `share` is set, or chooses the CPU for all. GPUs are told apart by
// UUID, since ranks may number them differently. Every rank computes the same answer or the same InputError.
GpuAssignment assign_gpus(const std::vector<RankSite>& sites, DeviceChoice choice, bool share);

// Where this rank runs.
struct Placement {
  std::vector<std::string> hosts;  // by rank
  int node_rank = 0;               // among the `node_size` ranks on this host
  int node_size = 1;
  bool single_host = true;
  int threads = 1;                         // how many threads suit its share of the CPUs
  std::optional<kernels::CudaDevice> gpu;  // unset on the CPU
  std::shared_future<void> gpu_started;    // ready once the GPU's context has been made
  int ranks_on_gpu = 1;
  bool any_gpu_shared = false;
  std::string reproducible_on;     // with --reproducible; see `agree_on_arithmetic`
  std::vector<std::string> notes;  // for the start-up summary
};

// Collective. Chooses the rank's device, moves it to its CPUs, and starts making the GPU's context in the
// background. Call it before starting compute threads, which inherit the CPU affinity.
Placement place_rank(Communicator& world, const DeviceConfig& device, bool reproducible);

}  // namespace infer_dist::runtime
