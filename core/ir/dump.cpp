#include "core/ir/dump.h"

#include <fmt/core.h>

namespace infer_dist {
namespace {

std::string describe_source(const Value& value) {
  if (value.storage == Storage::input) return "input";
  if (value.storage == Storage::constant || value.storage == Storage::resident) return "constant";
  if (value.storage == Storage::state) return "state";
  std::string text = value.weight.holds_scales ? "scales of" : "weight";
  for (const WeightPiece& piece : value.weight.pieces) {
    text += fmt::format(" {}[{}:{}, {}:{}]{}", piece.tensor, piece.rows.begin, piece.rows.end,
                        piece.columns.begin, piece.columns.end, piece.transposed ? "^T" : "");
  }
  return value.weight.pieces.empty() ? text + " zeros" : text;
}

std::string describe_node(const Graph& graph, const Node& node) {
  std::span<const ValueId> given = node.inputs;
  while (!given.empty() && given.back() == no_value) given = given.first(given.size() - 1);
  std::string inputs;
  for (const ValueId id : given)
    inputs += (inputs.empty() ? "" : ", ") + (id != no_value ? fmt::format("%{}", id) : "-");
  std::string outputs;
  for (const ValueId id : node.outputs) {
    if (id != no_value)
      outputs += fmt::format("{}%{} {}", outputs.empty() ? "" : ", ", id, describe(graph.type(id)));
  }
  const std::string attributes = node.op.attributes();
  return fmt::format("{} = {}({}){}{}  # {}\n", outputs, node.op.name(), inputs,
                     attributes.empty() ? "" : " ", attributes, node.name);
}

}  // namespace

std::string dump(const Graph& graph, std::span<const NodeId> order) {
  std::string sources;
  std::string nodes;
  std::vector<bool> listed(graph.value_count());
  int32_t section = 0;
  for (const NodeId id : order) {
    const Node& node = graph.node(id);
    for (const ValueId input : node.inputs) {
      const Value& value = graph.value(input);
      if (input == no_value || value.producer != no_node || listed[input]) continue;
      listed[input] = true;
      sources +=
          fmt::format("%{} {} = {}  # {}\n", input, describe(value.type), describe_source(value), value.name);
    }
    if (node.section != section) nodes += fmt::format("section {}:\n", graph.sections().at(node.section));
    section = node.section;
    nodes += describe_node(graph, node);
  }
  for (const GraphOutput& output : graph.outputs())
    nodes += fmt::format("output %{}  # {}\n", output.value, output.name);
  return sources + "\n" + nodes;
}

}  // namespace infer_dist
