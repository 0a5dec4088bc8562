#include "core/passes/quantize.h"

#include <map>
#include <tuple>

#include "core/base/error.h"
#include "core/ops/linear.h"
#include "core/ops/moe.h"
#include "core/ops/quantize.h"

namespace infer_dist {
namespace {

// A quantised matrix: its elements and its scales.
using ScaledValue = op::Quantize::Outputs<ValueId>;

// The one place that says which schemes have kernels.
void require_kernels(const Value& weight) {
  const QuantScheme& scheme = *weight.weight.scheme;
  if (scheme != QuantScheme{.group = scheme.group} || (scheme.group != 0 && scheme.group != fp8_block_size))
    throw InputError("{}: no kernel takes its quantisation scheme", weight.name);
}

// The padding that aligns a weight's shard of K, and the x that it multiplies, to whole quantisation groups.
op::Quantize layout_of(const Value& value) {
  require_kernels(value);
  const WeightSpec& weight = value.weight;
  const int64_t group = weight.scheme->group;
  const DType dtype = *weight.scheme->activations;
  if (group == 0) {
    const int64_t width = round_up(weight.columns, op::Quantize::row_alignment);
    return {0, width, width, dtype};
  }
  int64_t skipped = 0;  // columns of the first group that belong to other ranks; the same in all pieces
  if (!weight.pieces.empty()) {
    const WeightPiece& piece = weight.pieces.front();
    skipped = (piece.transposed ? piece.rows : piece.columns).begin % group;
  }
  return {skipped, round_up(skipped + weight.columns, group), group, dtype};
}

class LinearQuantizer {
 public:
  explicit LinearQuantizer(Graph& graph) : graph_(graph) {}

  void rewrite(NodeOf<op::Linear> node) {
    if (!scheme_of(node.in.weight)) return;
    const op::Quantize layout = layout_of(graph_.value(node.in.weight));
    const ScaledValue x = quantized(node.name, node.in.x, layout);
    const ScaledValue weight = padded(node.in.weight, layout);
    node.op.output_dtype = graph_.type(node.out.y).dtype;
    graph_.replace_uses(node.out.y,
                        graph_.apply(node.name, node.op,
                                     {x.elements, weight.elements, node.in.bias, x.scales, weight.scales}));
  }

  void rewrite(NodeOf<op::ExpertLinear> node) {
    if (node.in.up != no_value && scheme_of(node.in.weight) != scheme_of(node.in.up))
      throw InputError("{}: the experts' gate and up projections are not quantised alike", node.name);
    if (!scheme_of(node.in.weight)) return;
    const op::Quantize layout = layout_of(graph_.value(node.in.weight));
    const ScaledValue x = quantized(node.name, node.in.x, layout);
    const ScaledValue weight = padded(node.in.weight, layout);
    const ScaledValue up = node.in.up != no_value ? padded(node.in.up, layout) : ScaledValue{};
    node.op.output_dtype = graph_.type(node.out.y).dtype;
    graph_.replace_uses(node.out.y, graph_.apply(node.name, node.op,
                                                 {x.elements, node.in.routes, node.in.ends, weight.elements,
                                                  up.elements, x.scales, weight.scales, up.scales}));
  }

 private:
  std::optional<QuantScheme> scheme_of(ValueId weight) const { return graph_.value(weight).weight.scheme; }

  // Linear layers that read the same x with the same padding share one Quantize.
  ScaledValue quantized(const std::string& name, ValueId x, const op::Quantize& layout) {
    const auto [entry, added] = inputs_.try_emplace({x, layout.first_column, layout.group});
    if (added) entry->second = graph_.add(name + ".quantize", layout, {x});
    return entry->second;
  }

  ScaledValue padded(ValueId id, const op::Quantize& layout) {
    const std::string name = graph_.value(id).name;
    WeightSpec weight = graph_.value(id).weight;
    weight.columns = layout.width;
    weight.scheme->group = static_cast<int32_t>(layout.group);
    for (WeightPiece& piece : weight.pieces) piece.to_column += layout.first_column;
    WeightSpec scales{weight.scheme->scale, weight.rows, layout.groups(), weight.pieces, weight.scheme, true};
    return {graph_.add_weight(name, std::move(weight)),
            graph_.add_weight(name + ".scales", std::move(scales))};
  }

  Graph& graph_;
  std::map<std::tuple<ValueId, int64_t, int64_t>, ScaledValue> inputs_;
};

}  // namespace

void quantize_linears(Graph& graph) {
  LinearQuantizer quantizer(graph);
  for (const NodeId id : graph.live_nodes()) {
    graph.enter_section_of(id);
    if (const auto linear = graph.node(id).match<op::Linear>()) quantizer.rewrite(*linear);
    if (const auto experts = graph.node(id).match<op::ExpertLinear>()) quantizer.rewrite(*experts);
  }
}

}  // namespace infer_dist
