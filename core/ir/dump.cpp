#include "core/ir/dump.h"

#include <fmt/core.h>

#include <array>

namespace infer_dist {
namespace {

std::string settings(const op::MapPages& map) { return fmt::format(" cache_group={}", map.cache_group); }
std::string settings(const op::Embedding& embedding) {
  return fmt::format(" first_id={}", embedding.first_id);
}
std::string settings(const op::Norm& norm) {
  return fmt::format(" {} epsilon={}", norm.centred ? "layer" : "rms", norm.epsilon);
}
std::string settings(const op::AddNorm& fused) { return settings(fused.norm); }
std::string settings(const op::GroupedNorm& norm) {
  return fmt::format(" epsilon={} weight_offset={}", norm.epsilon, norm.weight_offset);
}
std::string settings(const op::Quantize& layout) {
  return fmt::format(" first_column={} block={}", layout.first_column, layout.block);
}
std::string settings(const op::Scale& scale) { return fmt::format(" factor={}", scale.factor); }
std::string settings(const op::SoftCap& soft) { return fmt::format(" cap={}", soft.cap); }
std::string settings(const op::RotaryTable& table) { return fmt::format(" magnitude={}", table.magnitude); }
std::string settings(const op::Activation& activation) {
  constexpr std::array names = {" silu", " gelu", " gelu_tanh", " relu"};
  return names.at(static_cast<size_t>(activation.function));
}
std::string settings(const op::GatedActivation& fused) { return settings(fused.activation); }
std::string settings(const op::Attention& attention) {
  const AttentionShape& shape = attention.shape;
  return fmt::format(" heads={}/{} group={}+{} window={} plan={}{}", shape.query_heads, shape.kv_heads,
                     shape.group, shape.group_offset, shape.window, attention.plan,
                     attention.soft_cap > 0 ? settings(op::SoftCap{attention.soft_cap}) : "");
}
std::string settings(const op::Sample& sample) { return fmt::format(" vocabulary={}", sample.vocabulary); }
std::string settings(const op::ProposeTokens& propose) {
  return fmt::format(" tokens={}:{}", propose.tokens.begin, propose.tokens.end);
}
std::string settings(const op::Columns& view) {
  return fmt::format(" {}:{}", view.range.begin, view.range.end);
}
std::string settings(const op::AllReduce& reduce) {
  return fmt::format(" group={}{}", reduce.group, reduce.disjoint ? " disjoint" : "");
}
std::string settings(const op::AllGather& gather) { return " group=" + gather.group; }
std::string settings(const op::Send& send) { return fmt::format(" group={} to={}", send.group, send.peer); }
std::string settings(const op::Receive& receive) {
  return fmt::format(" group={} from={}", receive.group, receive.peer);
}
std::string settings(const auto&) { return ""; }

std::string describe_source(const Value& value) {
  if (value.storage == Storage::constant) return "constant";
  if (value.storage == Storage::state) return "state";
  std::string text = value.weight.scaled_block > 0 ? "scales of" : "weight";
  for (const WeightPiece& piece : value.weight.pieces) {
    text += fmt::format(" {}[{}:{}, {}:{}]{}", piece.tensor, piece.rows.begin, piece.rows.end,
                        piece.columns.begin, piece.columns.end, piece.transposed ? "^T" : "");
  }
  return value.weight.pieces.empty() ? text + " zeros" : text;
}

}  // namespace

std::string describe(const MatrixType& type) {
  constexpr std::array extents = {"T", "S", "R", "slots", "pages", ""};
  const bool bare = type.rows.factor == 1 && type.rows.extent != Extent::one;
  return fmt::format("{}[{}{}, {}]", name_of(type.dtype), bare ? "" : std::to_string(type.rows.factor),
                     extents.at(static_cast<size_t>(type.rows.extent)), type.columns);
}

std::string dump(const Graph& graph, std::span<const NodeId> order) {
  std::string sources;
  std::string nodes;
  std::vector<bool> listed(graph.value_count());
  for (const NodeId id : order) {
    const Node& node = graph.node(id);
    std::string inputs;
    for (const ValueId input : node.inputs) {
      inputs += fmt::format("{}%{}", inputs.empty() ? "" : ", ", input);
      const Value& value = graph.value(input);
      if (value.producer != no_id || listed[input]) continue;
      listed[input] = true;
      sources +=
          fmt::format("%{} {} = {}  # {}\n", input, describe(value.type), describe_source(value), value.name);
    }
    std::string outputs;
    for (const ValueId output : node.outputs) {
      outputs +=
          fmt::format("{}%{} {}", outputs.empty() ? "" : ", ", output, describe(graph.value(output).type));
    }
    nodes += fmt::format("{} = {}({}){}  # {}\n", outputs, name_of(node.op), inputs,
                         std::visit([](const auto& kind) { return settings(kind); }, node.op), node.name);
  }
  return sources + "\n" + nodes;
}

}  // namespace infer_dist
