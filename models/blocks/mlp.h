#pragma once

#include <optional>

#include "core/ops/elementwise.h"
#include "models/blocks/projection.h"

namespace infer_dist::models {

// down(activation(up(x))), or with a gate, as in SwiGLU: down(activation(gate(x)) * up(x))
struct Mlp {
  int32_t width = 0;  // the intermediate size
  op::Activation activation;
  std::optional<Projection> gate;
  Projection up;
  Projection down;

  ValueId operator()(DecoderBuilder& builder, ValueId x) const;
};

}  // namespace infer_dist::models
