#pragma once

#include <array>
#include <span>
#include <vector>

#include "core/ir/graph.h"
#include "core/program/target.h"

namespace infer_dist {

// Each arena is one allocation on the device.
enum class Arena {
  weights,      // and constants
  activations,  // and workspaces; reused by live range
  collectives,  // the activations that collectives read and write; laid out alike on all ranks
  state,
};
constexpr size_t arena_count = 4;

struct Allocation {
  Arena arena = Arena::activations;
  int64_t offset = 0;
  int64_t bytes = 0;
};

struct MemoryPlan {
  Sizes bounds;                        // the largest sizes that the memory has room for
  std::vector<Range> fusion_groups;    // as positions in the order; see Target::fusion_groups
  std::vector<Allocation> values;      // by ValueId; empty for views, the graph's inputs and unused values
  std::vector<Allocation> workspaces;  // by NodeId
  std::array<int64_t, arena_count> arena_bytes{};

  int64_t bytes(Arena arena) const { return arena_bytes.at(static_cast<size_t>(arena)); }
};

// Two allocations overlap only if no node of `order` runs while both are live. A node's workspace is live
// while it runs. Its inputs and outputs stay live until the end of its fusion group, since one kernel may
// read the group's first input while it writes the last output.
MemoryPlan plan_memory(const Graph& graph, std::span<const NodeId> order, const Sizes& bounds,
                       const Target& target);

}  // namespace infer_dist
