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
  // Set by `slice`: how many outputs the stored tensors have, and which of them are this projection's.
  int64_t stored_outputs = 0;
  std::vector<Range> own_outputs;

  // A part of a projection that the checkpoint stores fused, such as the K of a QKV.
  Projection slice(int64_t total_outputs, std::vector<Range> outputs) const;

  // With an `axis`, tensor parallelism shards the outputs along it (column parallel). Without one, it shards
  // the inputs as `x` is sharded (row parallel).
  ValueId apply(DecoderBuilder& builder, ValueId x, int64_t outputs, std::optional<Axis> axis = {}) const;
};

}  // namespace infer_dist::models
