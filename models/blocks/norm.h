#pragma once

#include <string>

#include "models/blocks/block.h"

namespace infer_dist::models {

// RMSNorm of each row, with the weight `module`.weight.
struct RmsNorm {
  std::string module;
  float epsilon = 0;
  float weight_offset = 0;  // added to the weight in float32; Gemma's norms multiply by 1 + weight
  int32_t head_size = 0;    // if set, each head is normalised on its own, and all heads share the weight

  ValueId operator()(DecoderBuilder& builder, ValueId x) const;
};

// LayerNorm of each row, with `module`.weight and `module`.bias.
struct LayerNorm {
  std::string module;
  float epsilon = 0;

  ValueId operator()(DecoderBuilder& builder, ValueId x) const;
};

}  // namespace infer_dist::models
