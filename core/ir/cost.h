#pragma once

#include <span>
#include <vector>

#include "core/base/range.h"
#include "core/ir/symbol.h"

namespace infer_dist {

// What a node's cost depends on besides its types.
struct Workload {
  Sizes sizes;                       // without padding
  std::span<const Range> sequences;  // for ops that read a sequence's past: the positions that each computes
};

// The least that a node must do.
struct OpCost {
  std::vector<int64_t> input_bytes;  // touched in each input
  int64_t flops = 0;
};

}  // namespace infer_dist
