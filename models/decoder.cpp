#include "models/decoder.h"

#include <algorithm>
#include <map>

#include "core/ops/linear.h"
#include "core/ops/moe.h"
#include "models/blocks/builder.h"

namespace infer_dist::models {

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
    std::vector<ValueId> matrices;
    // Only the LM head and the routers set an output dtype (float32), and those are not quantised.
    if (const auto linear = node.match<op::Linear>(); linear && !linear->op.output_dtype)
      matrices = {linear->in.weight};
    if (const auto experts = node.match<op::ExpertLinear>()) matrices = {experts->in.weight, experts->in.up};
    for (const ValueId matrix : matrices)
      std::ranges::copy(graph.value(matrix).weight.pieces, std::back_inserter(pieces));
  }
  return pieces;
}

}  // namespace infer_dist::models
