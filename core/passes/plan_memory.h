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
  Sizes bounds;                        // the symbols' upper bounds, which the memory has room for
  std::vector<Range> fusion_groups;    // ranges of the sorted nodes; see Target::fusion_groups
  std::vector<Allocation> values;      // by ValueId; empty for views, the graph's inputs and unused values
  std::vector<Allocation> workspaces;  // by NodeId
  std::array<int64_t, arena_count> arena_bytes{};

  int64_t bytes(Arena arena) const { return arena_bytes.at(static_cast<size_t>(arena)); }
};

// Assigns each value and workspace an offset in an arena. Two allocations overlap only if their live ranges
// in `order` do not. A node's workspace is live while the node runs. A node's inputs and outputs stay live
// until the end of its fusion group, since one kernel may read the group's first input while it writes the
// last output.
MemoryPlan plan_memory(const Graph& graph, std::span<const NodeId> order, const Sizes& bounds,
                       const Target& target);

}  // namespace infer_dist
