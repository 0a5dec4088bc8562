#include "core/passes/quantize.h"

#include <map>

#include "core/base/error.h"

namespace infer_dist {
namespace {

// A matrix in e4m3, and its scales.
struct Quantized {
  ValueId elements;
  ValueId scales;
};

class ProductQuantizer {
 public:
  ProductQuantizer(Graph& graph, int32_t block) : graph_(graph), block_(block) {}

  void rewrite(const Node& node, const op::Linear&) {
    if (!is_quantized(node.inputs[1])) return;
    const op::Quantize layout = layout_of(node.inputs[1]);
    const Quantized x = quantized(node, layout);
    const Quantized weight = padded(node.inputs[1], layout);
    std::vector<ValueId> inputs = {x.elements, weight.elements, x.scales, weight.scales};
    if (node.inputs.size() > 2) inputs.push_back(node.inputs[2]);
    replace(node, op::ScaledLinear{result_type(node)}, std::move(inputs));
  }

  void rewrite(const Node& node, const op::ExpertLinear& linear) {
    if (is_quantized(node.inputs[3]) != is_quantized(node.inputs.back()))
      throw InputError("{}: only one of the gate and its factor is in FP8", node.name);
    if (!is_quantized(node.inputs[3])) return;
    const op::Quantize layout = layout_of(node.inputs[3]);
    const Quantized x = quantized(node, layout);
    std::vector<ValueId> inputs = {x.elements, node.inputs[1], node.inputs[2], x.scales};
    for (const ValueId id : std::span(node.inputs).subspan(3)) {
      const Quantized weight = padded(id, layout);
      inputs.insert(inputs.end(), {weight.elements, weight.scales});
    }
    replace(node, op::ScaledExpertLinear{linear, result_type(node)}, std::move(inputs));
  }

  void rewrite(const Node&, const auto&) {}

 private:
  bool is_quantized(ValueId weight) const { return graph_.value(weight).type.dtype == DType::float8_e4m3; }
  DType result_type(const Node& node) const { return graph_.value(node.outputs[0]).type.dtype; }

  op::Quantize layout_of(ValueId id) const {
    const WeightSpec& weight = graph_.value(id).weight;
    if (block_ == 0) {
      const int64_t width = round_up(weight.columns, op::Quantize::row_alignment);
      return {0, width, width};
    }
    int64_t skipped = 0;  // all pieces have the same columns
    if (!weight.pieces.empty()) {
      const WeightPiece& piece = weight.pieces.front();
      skipped = (piece.transposed ? piece.rows : piece.columns).begin % block_;
    }
    return {skipped, round_up(skipped + weight.columns, block_), block_};
  }

  Quantized quantized(const Node& node, const op::Quantize& layout) {
    const auto [entry, added] = inputs_.try_emplace({node.inputs[0], layout.first_column});
    if (added) {
      const std::vector<ValueId> outputs = graph_.add_node(node.name + ".quantize", layout, {node.inputs[0]});
      entry->second = {outputs[0], outputs[1]};
    }
    return entry->second;
  }

  Quantized padded(ValueId id, const op::Quantize& layout) {
    const std::string name = graph_.value(id).name;
    WeightSpec weight = graph_.value(id).weight;
    weight.columns = layout.width;
    for (WeightPiece& piece : weight.pieces) piece.to_column += layout.first_column;
    WeightSpec scales{DType::float32, weight.rows, layout.blocks(), weight.pieces, layout.block};
    return {graph_.add_weight(name, std::move(weight)),
            graph_.add_weight(name + ".scales", std::move(scales))};
  }

  void replace(const Node& node, Op op, std::vector<ValueId> inputs) {
    graph_.replace_uses(node.outputs[0], graph_.apply(node.name, std::move(op), std::move(inputs)));
  }

  Graph& graph_;
  int32_t block_;
  std::map<std::pair<ValueId, int64_t>, Quantized> inputs_;  // by x and its first column
};

}  // namespace

void quantize_products(Graph& graph, int32_t block) {
  ProductQuantizer quantizer(graph, block);
  const auto rewrite = [&](const Node& node) {
    std::visit([&](const auto& kind) { quantizer.rewrite(node, kind); }, node.op);
  };
  for (const NodeId id : graph.live_nodes()) rewrite(Node(graph.node(id)));  // adding nodes moves them
}

}  // namespace infer_dist
