#include "models/blocks/block.h"

#include "core/ops/elementwise.h"
#include "models/blocks/builder.h"

namespace infer_dist::models {

ModelBlock sequential(std::vector<ModelBlock> blocks) {
  return [blocks = std::move(blocks)](DecoderBuilder& builder, ValueId x) {
    for (const ModelBlock& block : blocks) x = block(builder, x);
    return x;
  };
}

ModelBlock residual(std::vector<ModelBlock> blocks) {
  return [branch = sequential(std::move(blocks))](DecoderBuilder& builder, ValueId x) {
    return builder.apply("residual", op::Add{}, {x, branch(builder, x)});
  };
}

ModelBlock parallel_sum(ModelBlock first, ModelBlock second) {
  return [first = std::move(first), second = std::move(second)](DecoderBuilder& builder, ValueId x) {
    return builder.apply("parallel_sum", op::Add{}, {first(builder, x), second(builder, x)});
  };
}

ModelBlock scale_by(float factor) {
  return [=](DecoderBuilder& builder, ValueId x) { return builder.apply("scale", op::Scale{factor}, {x}); };
}

ModelBlock soft_cap_at(float cap) {
  return [=](DecoderBuilder& builder, ValueId x) { return builder.apply("soft_cap", op::SoftCap{cap}, {x}); };
}

}  // namespace infer_dist::models
