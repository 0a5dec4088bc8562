#pragma once

#include <optional>
#include <string>
#include <vector>

#include "models/blocks/block.h"

namespace infer_dist::models {

// A linear layer, with the checkpoint's tensors `module`.weight and optionally `module`.bias.
struct Projection {
  std::string module;
  bool bias = false;
  bool transposed = false;  // the weight is stored as [in, out], as by GPT-2's Conv1D
  // Set by `slice`: the number of output features (N) in the stored fused tensors, and the ranges of them
  // that belong to this projection.
  int64_t stored_outputs = 0;
  std::vector<Range> own_outputs;

  // A part of a projection that the checkpoint stores fused, such as the K of a QKV.
  Projection slice(int64_t total_outputs, std::vector<Range> outputs) const;

  // Projects x to `outputs` (N) features. With an `axis`, the layer is column-parallel: N is sharded along
  // that axis. Without one, it is row-parallel if x is sharded, and otherwise replicated.
  ValueId apply(DecoderBuilder& builder, ValueId x, int64_t outputs, std::optional<Axis> axis = {}) const;
};

}  // namespace infer_dist::models
