#include "core/passes/quantize.h"

#include "core/ops/quantize.h"
#include "core/passes/partition.h"
#include "tests/core/small_graphs.h"
#include "tests/support/errors.h"

namespace infer_dist {
namespace {

// An MLP of 320 features, whose down projection is quantised.
Graph quantized_mlp(const QuantScheme& scheme) {
  Graph graph;
  const ValueId up = graph.add_weight("up", {DType::float32, 320, 16}, Axis{});
  const ValueId down =
      graph.add_weight("down", {scheme.element, 16, 320, {{"down", {16, 320}, {0, 16}, {0, 320}}}, scheme});
  const ValueId inner = graph.apply("up", op::Linear{}, {add_tokens(graph, "x", 16), up});
  graph.set_outputs({{"y", graph.apply("down", op::Linear{}, {inner, down})}});
  return graph;
}

TEST(QuantizeLinears, PadsAShardThatBeginsInsideAGroupToWholeGroups) {
  // The second rank has inputs 160 to 320, which lie in the groups from 128 to 384.
  Graph graph = partition(quantized_mlp({.group = 128}), {"tensor", 1, 2});
  quantize_linears(graph);
  const auto down =
      graph.match_producer<op::Linear>(graph.node(graph.value(graph.find_output("y")).producer).inputs[0]);
  const op::Quantize layout = graph.match_producer<op::Quantize>(down->in.x)->op;
  EXPECT_EQ(std::tuple(layout.first_column, layout.width, layout.group), std::tuple(32, 256, 128));
  EXPECT_EQ(graph.value(down->in.weight).weight.pieces.at(0).to_column, 32);
  EXPECT_EQ(describe(graph.type(down->in.weight_scales)), "float32[16, 2]");
  EXPECT_EQ(count_ops(graph).at("linear"), 1);  // the up projection has no scheme
}

TEST(QuantizeLinears, RefusesASchemeThatNoKernelTakes) {
  for (const QuantScheme& scheme : {QuantScheme{.element = DType::uint8},
                                    {.group = 32},
                                    {.scale = DType::float16},
                                    {.zero_point = true},
                                    {.activations = std::nullopt}}) {
    Graph graph = quantized_mlp(scheme);
    EXPECT_THAT([&] { quantize_linears(graph); }, throws_naming<InputError>("down", "no kernel"));
  }
}

}  // namespace

}  // namespace infer_dist
