#include "models/blocks/norm.h"

#include "core/ops/norm.h"
#include "models/blocks/builder.h"

namespace infer_dist::models {

ValueId RmsNorm::operator()(DecoderBuilder& builder, ValueId x) const {
  const ValueId weight = builder.add_vector(builder.stored_name(module + ".weight"),
                                            head_size > 0 ? head_size : builder.width_of(x));
  return builder.graph().apply(
      module, op::Norm{.epsilon = epsilon, .weight_offset = weight_offset, .group_size = head_size},
      {x, weight});
}

ValueId LayerNorm::operator()(DecoderBuilder& builder, ValueId x) const {
  const ValueId weight = builder.add_vector(builder.stored_name(module + ".weight"), builder.width_of(x));
  const ValueId bias = builder.add_vector(builder.stored_name(module + ".bias"), builder.width_of(x));
  return builder.graph().apply(module, op::Norm{.centred = true, .epsilon = epsilon}, {x, weight, bias});
}

}  // namespace infer_dist::models
