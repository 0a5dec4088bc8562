#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "core/program/communicator.h"
#include "runtime/placement/placement.h"

namespace infer_dist::runtime {

// Parses Linux's format for a list of CPUs, such as "0-3,8".
std::vector<int> parse_cpu_list(std::string_view list);

// The CPUs that a rank may use, and those that it would prefer.
struct CpuWish {
  std::vector<int> allowed;
  std::vector<int> near;  // on its GPU's NUMA node; may be empty
};

// The CPUs for one of a node's ranks. Ranks that want the same CPUs split them evenly, and each gets at least
// one.
std::vector<int> share_of_cpus(const std::vector<CpuWish>& node, int node_rank);

// Collective. By default, mpirun binds each rank to one core or one socket. This undoes that, and binds the
// rank to its share of the job's CPUs instead. A binding that the user asked for is kept. Returns how many
// threads the rank should run, which OMP_NUM_THREADS overrides.
int claim_cpus(Communicator& world, const Placement& placement);

// The host's available memory, but at most the limit of the process's cgroup.
int64_t available_host_bytes();

}  // namespace infer_dist::runtime
