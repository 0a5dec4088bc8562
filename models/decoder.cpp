#include "models/decoder.h"

#include <algorithm>
#include <map>

#include "models/blocks/builder.h"

namespace infer_dist {

DecoderGraph build_decoder(const ModelSpec& spec, const DecoderSettings& settings,
                           const WeightSource* stored) {
  return DecoderBuilder(spec, settings, stored).build();
}

std::vector<WeightSpec> weights_of(const Graph& graph) {
  const auto users = graph.users();
  std::vector<WeightSpec> weights;
  for (ValueId id = 0; id < graph.value_count(); ++id) {
    if (graph.value(id).storage == Storage::weight && !users[id].empty())
      weights.push_back(graph.value(id).weight);
  }
  return weights;
}

std::vector<TensorInfo> tensors_of(const Graph& graph) {
  std::map<std::string, TensorInfo> by_name;
  for (const WeightSpec& weight : weights_of(graph)) {
    for (const WeightPiece& piece : weight.pieces)
      by_name[piece.tensor] = {piece.tensor, weight.dtype, piece.shape};
  }
  std::vector<TensorInfo> tensors;
  tensors.reserve(by_name.size());
  for (auto& [name, tensor] : by_name) tensors.push_back(std::move(tensor));
  return tensors;
}

std::vector<WeightPiece> layer_matrices_of(const Graph& graph) {
  std::vector<WeightPiece> pieces;
  for (const NodeId id : graph.live_nodes()) {
    const Node& node = graph.node(id);
    const auto* linear = std::get_if<op::Linear>(&node.op);
    std::span<const ValueId> matrices;
    if (linear != nullptr && !linear->float32_output) matrices = std::span(node.inputs).subspan(1, 1);
    if (std::holds_alternative<op::ExpertLinear>(node.op)) matrices = std::span(node.inputs).subspan(3);
    for (const ValueId matrix : matrices)
      std::ranges::copy(graph.value(matrix).weight.pieces, std::back_inserter(pieces));
  }
  return pieces;
}

}  // namespace infer_dist
