#pragma once

#include <functional>
#include <vector>

#include "core/ir/value.h"

namespace infer_dist::models {

class DecoderBuilder;

// A part of a model, like a PyTorch module: it adds its weights and nodes to the builder's graph, and returns
// its output for the input `x`. Blocks describe the whole model; sharding and fusion are left to the passes.
using ModelBlock = std::function<ValueId(DecoderBuilder& builder, ValueId x)>;

// Applies the blocks one after another.
ModelBlock sequential(std::vector<ModelBlock> blocks);

// x + sequential(blocks)(x)
ModelBlock residual(std::vector<ModelBlock> blocks);

// first(x) + second(x)
ModelBlock parallel_sum(ModelBlock first, ModelBlock second);

// factor * x
ModelBlock scale_by(float factor);

// cap * tanh(x / cap)
ModelBlock soft_cap_at(float cap);

}  // namespace infer_dist::models
