#pragma once

#include <array>
#include <span>
#include <vector>

#include "core/backend.h"
#include "core/candidates.h"
#include "core/communicator.h"
#include "core/graph/graph.h"
#include "core/passes/plan_memory.h"

namespace infer_dist {

// A sorted graph with its memory, as a flat list of kernels. The graph, backend and communicators must
// outlive it.
class Program {
 public:
  // Allocates the arenas, but for that of the collectives if it is given, and writes the constants.
  Program(const Graph& graph, std::vector<NodeId> order, MemoryPlan plan, Backend& backend,
          Buffer collectives = {});

  // Where the loader is to put the weights.
  std::vector<WeightTarget> weight_targets() const;
  Operand operand(ValueId id) const;

  // Picks each node's kernel, once. The program must not be moved afterwards.
  void bind(std::span<const Bucket> buckets, const Groups& groups);

  // The forward pass, and the first part of sampling.
  void run(const Launch& launch) const;
  // Likewise, and after each kernel tells `observer` which nodes it has done. A chain whose parts the backend
  // runs one by one is reported in those parts.
  using Observer = std::function<void(std::span<const NodeId>)>;
  void run_observed(const Launch& launch, const Observer& observer);
  // The part of sampling that belongs to an exchange. Its inputs are still there after `run`. On one rank,
  // the first part is all of it.
  void run_sampling(Exchange exchange, const Launch& launch) const;

 private:
  std::vector<Operand> weights_after(int64_t position) const;
  std::byte* address(const Allocation& allocation) const;
  // `positions` are in the order.
  Kernel make_visible(Kernel kernel, Range positions, const char* name);
  void report_until(int64_t position);
  void run_kernels(Range kernels, const Launch& launch) const;

  const Graph& graph_;
  std::vector<NodeId> order_;
  MemoryPlan plan_;
  Backend& backend_;
  std::array<Buffer, arena_count> arenas_;
  std::vector<Kernel> kernels_;
  std::vector<int64_t> sampling_bounds_;  // the first kernel of each part, and the end of the last
  // During `run_observed`.
  const Observer* observer_ = nullptr;
  int64_t reported_ = 0;
};

}  // namespace infer_dist
