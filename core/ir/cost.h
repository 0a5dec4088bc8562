#pragma once

#include <span>
#include <vector>

#include "core/base/range.h"
#include "core/ir/symbol.h"

namespace infer_dist {

// What a node's cost depends on, besides the types of its operands.
struct Workload {
  Sizes sizes;                       // the step's true sizes, without its bucket's padding
  std::span<const Range> sequences;  // for attention: the token positions that each sequence computes
};

// A lower bound on a node's memory traffic and arithmetic, for the profiler's roofline.
struct OpCost {
  std::vector<int64_t> input_bytes;  // for each input, the bytes that the node reads or writes
  int64_t flops = 0;
};

}  // namespace infer_dist
