#pragma once

#include <array>
#include <span>
#include <vector>

#include "core/ir/graph.h"
#include "core/passes/plan_memory.h"
#include "core/program/backend.h"
#include "core/program/communicator.h"

namespace infer_dist {

// A program's kernels, in order. The three in the middle follow the exchanges of core/ops/candidates.h; on
// one rank the first of them does all the sampling. A stage that does not sample has only the first part.
enum class ProgramPart { forward, logits_processing, proposals, tallies, logits, rescoring };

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

  // What every step needs: the forward pass, and the proposals.
  void run(const Launch& launch) const;
  // Likewise, and after each kernel tells `observer` which nodes it has done. A chain whose parts the backend
  // runs one by one is reported in those parts.
  using Observer = std::function<void(std::span<const NodeId>)>;
  void run_observed(const Launch& launch, const Observer& observer);
  // The inputs of a later part are still there after `run`.
  void run_part(ProgramPart part, const Launch& launch) const;

 private:
  std::vector<Operand> weights_after(int64_t position) const;
  std::byte* address(const Allocation& allocation) const;
  // `positions` are in the order.
  Kernel make_visible(Kernel kernel, Range positions, const char* name);
  void report_until(int64_t position);

  const Graph& graph_;
  std::vector<NodeId> order_;
  MemoryPlan plan_;
  Backend& backend_;
  std::array<Buffer, arena_count> arenas_;
  std::array<std::vector<Kernel>, static_cast<size_t>(ProgramPart::rescoring) + 1> kernels_;  // by part
  // During `run_observed`.
  const Observer* observer_ = nullptr;
  int64_t reported_ = 0;
};

}  // namespace infer_dist
