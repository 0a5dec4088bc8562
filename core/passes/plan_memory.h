#pragma once

#include <array>
#include <functional>
#include <span>
#include <vector>

#include "core/ir/graph.h"
#include "core/program/step.h"

namespace infer_dist {

enum class Arena {
  weights,      // and constants
  activations,  // and workspaces; shared by live range
  collectives,  // what collectives read and write; laid out alike on all ranks
  state,        // slots and page tables
  cache,
};
constexpr size_t arena_count = 5;

// The largest sizes that a program will see.
struct Capacity {
  Bucket step;
  int64_t slots = 0;
  int64_t pages = 0;
};

struct Allocation {
  Arena arena = Arena::activations;
  int64_t offset = 0;
  int64_t bytes = 0;
};

struct MemoryPlan {
  std::vector<Allocation> values;      // by ValueId; of no bytes for views and unused values
  std::vector<Allocation> workspaces;  // by NodeId
  std::array<int64_t, arena_count> arena_bytes{};
  std::vector<Range> chains;  // see chain.h

  int64_t bytes(Arena arena) const { return arena_bytes.at(static_cast<size_t>(arena)); }
};

using WorkspaceBytes = std::function<int64_t(const Op&, std::span<const MatrixType>)>;

// Two allocations overlap only if no node of `order` runs while both are live. A node's inputs, outputs
// and workspace are all live while it runs, and its inputs and outputs until the end of its chain.
MemoryPlan plan_memory(const Graph& graph, std::span<const NodeId> order, const Capacity& capacity,
                       const WorkspaceBytes& workspace_bytes);

}  // namespace infer_dist
