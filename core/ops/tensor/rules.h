#pragma once

#include <string>

#include "core/ir/op_rules.h"

// The ops of this folder work on tensors of constant shape, with up to `max_axes` axes and of any dtype but
// the 8-bit floats. ONNX graphs are lowered to them. Three things hold for all:
//
// - `attributes` prints every attribute exactly, since passes compare nodes by that text.
// - No op broadcasts by itself. An operand that is to be repeated is an Expand view.
// - Kernels never see an empty output, because Tensor replaces such a node with an empty constant.

namespace infer_dist::op {

constexpr int32_t most_operands = 8;

// The inputs of an op that takes several alike. Those that are present come first.
template <typename T>
struct ManyInputs {
  T a, b, c, d, e, f, g, h;
};

// Replicates the node.
void replicate_node(Partitioner& p);

// The base of an op that is replicated unless a MatMul needs only a part of it; see MatMul::Role.
struct ReplicatedOp {
  template <typename Inputs>
  void partition(Partitioner& p, const Inputs&) const {
    replicate_node(p);
  }
};

}  // namespace infer_dist::op
