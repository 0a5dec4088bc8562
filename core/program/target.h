#pragma once

#include <span>
#include <vector>

#include "core/ir/graph.h"
#include "core/passes/fuse.h"

namespace infer_dist {

// What the passes need to know of a backend. It is plain host code, so a job can be planned, and a backend's
// choices tested, without the device.
class Target {
 public:
  virtual ~Target() = default;

  // The rewrites to apply to a partitioned graph.
  virtual std::span<const Fusion> fusions() const = 0;

  // Returns the *fusion groups*: runs of consecutive nodes in `order` that the backend wants to bind
  // together, as ascending ranges of positions. Unlike with `fusions`, the nodes stay separate in the graph,
  // since how many of them share a kernel may depend on the sizes of a launch. A fused kernel need not write
  // the values that only its group reads.
  virtual std::vector<Range> fusion_groups(const Graph& graph, std::span<const NodeId> order) const = 0;

  // The scratch memory that a node's kernel needs. It is called for every node before memory is allocated, so
  // it also throws for a node that the backend cannot run.
  virtual int64_t workspace_bytes(const Op& op, const std::vector<TensorType>& inputs) const = 0;
};

}  // namespace infer_dist
