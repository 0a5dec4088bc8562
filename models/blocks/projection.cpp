#include "models/blocks/projection.h"

#include "core/ops/linear.h"
#include "models/blocks/builder.h"

namespace infer_dist::models {

Projection Projection::slice(int64_t total_outputs, std::vector<Range> outputs) const {
  return {module, bias, transposed, total_outputs, std::move(outputs)};
}

ValueId Projection::apply(DecoderBuilder& builder, ValueId x, int64_t outputs,
                          std::optional<Axis> axis) const {
  const std::string name = builder.stored_name(module);
  const std::string matrix_tensor = name + ".weight";
  const std::string bias_tensor = name + ".bias";
  const int64_t width = builder.width_of(x);
  const bool is_slice = !own_outputs.empty();
  const int64_t stored = is_slice ? stored_outputs : outputs;

  std::vector<WeightPiece> pieces;
  WeightSpec bias_row{builder.settings().activations, 1, outputs};
  int64_t next = 0;
  for (const Range& own : is_slice ? own_outputs : std::vector{Range{0, outputs}}) {
    pieces.push_back(transposed ? WeightPiece{matrix_tensor, {width, stored}, {0, width}, own, true, next}
                                : WeightPiece{matrix_tensor, {stored, width}, own, {0, width}, false, next});
    bias_row.pieces.push_back({bias_tensor, {stored}, {0, 1}, own, false, 0, next});
    next += own.size();
  }

  Graph& graph = builder.graph();
  const ValueId weight = graph.add_weight(name, builder.gemm_weight(outputs, width, std::move(pieces)), axis);
  return graph.apply(module, op::Linear{},
                     {x, weight, bias ? graph.add_weight(bias_tensor, std::move(bias_row)) : no_value});
}

}  // namespace infer_dist::models
