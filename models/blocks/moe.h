#pragma once

#include <string>

#include "core/ops/elementwise.h"
#include "models/blocks/block.h"

namespace infer_dist::models {

// Each token goes to the `top_k` experts to which the router's softmax gives the most weight.
struct MoeRouting {
  int32_t experts = 0;
  int32_t top_k = 0;
  bool renormalize = false;  // the top-k weights are scaled to sum to one
};

// The modules of a checkpoint that has tensors for each expert: `moe`.experts.N.`gate` and so on, with the
// router at `moe`.gate. transformers 5 can also save all experts stacked, under names that never vary.
struct ExpertNames {
  std::string moe = "mlp";
  std::string gate = "gate_proj";
  std::string up = "up_proj";
  std::string down = "down_proj";
};

// A mixture of experts, each of which is a gated MLP without biases.
struct Moe {
  std::string layer;  // the prefix of its modules' names, such as "layers.3."
  MoeRouting routing;
  int32_t width = 0;  // one expert's intermediate size
  op::Activation activation;
  ExpertNames names;

  ValueId operator()(DecoderBuilder& builder, ValueId x) const;
};

}  // namespace infer_dist::models
