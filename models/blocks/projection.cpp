#include "models/blocks/projection.h"

#include "models/blocks/builder.h"

namespace infer_dist {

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

  WeightSpec matrix{builder.matrix_dtype(matrix_tensor), outputs, width};
  WeightSpec bias_row{builder.settings().activations, 1, outputs};
  int64_t next = 0;
  for (const Range& own : is_slice ? own_outputs : std::vector{Range{0, outputs}}) {
    matrix.pieces.push_back(transposed
                                ? WeightPiece{matrix_tensor, {width, stored}, {0, width}, own, true, next}
                                : WeightPiece{matrix_tensor, {stored, width}, own, {0, width}, false, next});
    bias_row.pieces.push_back({bias_tensor, {stored}, {0, 1}, own, false, 0, next});
    next += own.size();
  }

  Graph& graph = builder.graph();
  std::vector<ValueId> inputs = {x, graph.add_weight(name, std::move(matrix), axis)};
  if (bias) inputs.push_back(graph.add_weight(bias_tensor, std::move(bias_row)));
  return graph.apply(module, op::Linear{}, std::move(inputs));
}

}  // namespace infer_dist
