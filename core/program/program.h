#pragma once

#include <array>
#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "core/ir/graph.h"
#include "core/passes/plan_memory.h"
#include "core/program/backend.h"

namespace infer_dist {

// A compiled graph: its memory, and a flat list of kernels for each section. The graph, the backend and the
// communicators must outlive it.
class Program {
 public:
  // Allocates the arenas and writes the constants. The caller may supply the collectives' arena as
  // `collectives`, for example as memory that is registered with NCCL.
  Program(const Graph& graph, std::vector<NodeId> order, MemoryPlan plan, Backend& backend,
          Buffer collectives = {});

  // Where the loader is to put the weights.
  std::vector<WeightTarget> weight_targets() const;
  // Where a value lies, such as an output or some state.
  Operand operand(ValueId id) const;

  // Has the backend choose the kernels. It does not read the weights, so those may still be loading.
  void bind(std::span<const Sizes> buckets, const Groups& communicators);

  // A callback that runs after each kernel's launch, with the nodes that the kernel computes.
  using Observer = std::function<void(std::span<const NodeId>)>;
  // Launches a section's kernels. The activations that later sections read stay valid until the graph's first
  // section runs again, so the caller may launch those sections later.
  void run(std::string_view section, const Launch& launch, const Observer& observer = {}) const;

 private:
  struct Entry {
    BoundKernel bound;
    std::vector<NodeId> nodes;
    const char* name;  // for NVTX
  };

  std::byte* address(const Allocation& allocation) const;
  Binding binding_of(NodeId id) const;
  void bind_group(std::span<const NodeId> nodes, std::span<const Binding> bindings,
                  const BindContext& context);

  const Graph& graph_;
  std::vector<NodeId> order_;
  MemoryPlan plan_;
  Backend& backend_;
  std::array<Buffer, arena_count> arenas_;
  std::vector<std::vector<Entry>> sections_;
};

}  // namespace infer_dist
