#include "core/passes/cut_stage.h"

#include "core/base/error.h"
#include "core/ops/collectives.h"
#include "core/program/communicator.h"

namespace infer_dist {
namespace {

int64_t weight_bytes_of(const Graph& graph, const Node& node) {
  int64_t bytes = 0;
  for (const ValueId input : node.inputs) {
    if (graph.value(input).storage == Storage::weight) bytes += graph.value(input).weight.bytes();
  }
  return bytes;
}

}  // namespace

std::vector<int64_t> weight_bytes_by_layer(const Graph& graph, std::span<const ValueId> layer_inputs) {
  std::vector<int64_t> bytes(layer_inputs.size());
  size_t begun = 0;  // layers whose input has been computed
  for (const NodeId id : graph.live_nodes()) {
    while (begun < layer_inputs.size() && graph.value(layer_inputs[begun]).producer < id) ++begun;
    if (begun > 0) bytes[begun - 1] += weight_bytes_of(graph, graph.node(id));
  }
  return bytes;
}

void cut_stage(Graph& graph, std::span<const ValueId> layer_inputs, Range layers, int32_t stage) {
  if (layers.end < std::ssize(layer_inputs))
    graph.set_outputs(
        {{"sent", graph.apply("send", op::Send{pipeline_group, stage + 1}, {layer_inputs[layers.end]})}});
  if (layers.begin == 0) return;

  const ValueId input = layer_inputs[layers.begin];
  const ValueId received =
      graph.apply("receive", op::Receive{pipeline_group, stage - 1, graph.value(input).type}, {});
  graph.replace_uses(input, received);

  // The stage now receives its hidden states, so the earlier layers should be dead. Earlier nodes without
  // weights, such as the page table updates, rightly stay live on every stage. But a live earlier node with
  // weights means that this stage still needs part of an earlier layer, as with KV sharing.
  for (const NodeId id : graph.live_nodes()) {
    if (id <= graph.value(input).producer && weight_bytes_of(graph, graph.node(id)) > 0) {
      throw InputError(
          "a pipeline stage cannot begin at layer {}, since its layers read an earlier layer's state; use "
          "fewer stages",
          layers.begin);
    }
  }
}

}  // namespace infer_dist
