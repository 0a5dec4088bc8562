#include "models/blocks/mlp.h"

#include "models/blocks/builder.h"

namespace infer_dist::models {

ValueId Mlp::operator()(DecoderBuilder& builder, ValueId x) const {
  const Projection& activated = gate ? *gate : up;
  ValueId inner = builder.apply("activation", activation, {activated.apply(builder, x, width, Axis{})});
  if (gate) inner = builder.apply("gating", op::Multiply{}, {inner, up.apply(builder, x, width, Axis{})});
  return down.apply(builder, inner, builder.width_of(x));
}

}  // namespace infer_dist::models
