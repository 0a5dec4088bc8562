#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "core/program/communicator.h"
#include "runtime/placement/placement.h"

namespace infer_dist {

// The kernel's "0-3,8".
std::vector<int> parse_cpu_list(std::string_view list);

// The CPUs that a rank could use, and those of them that it would rather use.
struct CpuWish {
  std::vector<int> allowed;
  std::vector<int> near;  // its GPU; may be empty
};

// Ranks that want the same CPUs split them evenly. No rank gets none.
std::vector<int> share_of_cpus(const std::vector<CpuWish>& node, int node_rank);

// Unasked, mpirun pins a rank to one core or one socket: this undoes that, and moves the rank to its share
// of the job's CPUs. A binding that the user asked for is kept. Returns how many threads to run, which
// OMP_NUM_THREADS overrides. On all ranks together, before they start threads.
int claim_cpus(Communicator& world, const Placement& placement);

// What this node, or the job's control group, has left.
int64_t available_host_bytes();

}  // namespace infer_dist
