#include "core/passes/chain.h"

#include <gmock/gmock.h>

#include "core/passes/fuse.h"
#include "core/passes/partition.h"
#include "core/passes/sort.h"
#include "tests/core/small_graphs.h"

namespace infer_dist {
namespace {

// Each chain as the names of its ops, without the views.
std::vector<std::string> chains_of(const Graph& graph) {
  const std::vector<NodeId> order = sort_nodes(graph);
  std::vector<std::string> chains;
  for (const Range& chain : find_chains(graph, order)) {
    std::string& names = chains.emplace_back();
    for (int64_t position = chain.begin; position < chain.end; ++position) {
      const Op& op = graph.node(order[position]).op;
      if (!std::holds_alternative<op::Columns>(op))
        names += (names.empty() ? "" : " ") + std::string(name_of(op));
    }
  }
  return chains;
}

Graph fused_llama(int32_t ranks) {
  Graph graph = partition(small_llama(), {"tensor", 0, ranks});
  fuse(graph, all_fusions());
  return graph;
}

// In the last layer, the selection of the residual's rows is sorted between the first norm and its reader.
TEST(Chains, TakeTheNormsAndReadersOfALlama) {
  for (const int32_t ranks : {1, 2}) {
    EXPECT_THAT(
        chains_of(fused_llama(ranks)),
        testing::ElementsAre("norm linear rotary_append", "add_norm linear gated_activation",
                             "linear rotary_append", "add_norm linear gated_activation", "add_norm linear"));
  }
}

TEST(Chains, GoOnThroughAnActivationThatIsQuantized) {
  Graph graph;
  const auto product = [&](ValueId x) {
    const std::vector<ValueId> rounded = graph.add_node("quantize", op::Quantize{0, 16, 16}, {x});
    return graph.apply("product", op::ScaledLinear{},
                       {rounded[0], graph.add_weight("w", {DType::float8_e4m3, 16, 16}), rounded[1],
                        add_matrix(graph, "scales", 16, 1)});
  };
  const ValueId x = graph.add_state("x", {DType::float32, {Extent::tokens}, 16});
  const ValueId normed = graph.apply("norm", op::Norm{}, {x, add_matrix(graph, "gain", 1, 16)});
  graph.set_result(product(product(graph.apply("activation", op::Activation{}, {product(normed)}))));
  EXPECT_THAT(chains_of(graph),
              testing::ElementsAre("norm quantize scaled_linear activation quantize scaled_linear",
                                   "quantize scaled_linear"));
}

TEST(Chains, TakeARoutersNormThoughTheExpertsReadIt) {
  Graph graph;
  const ValueId x = graph.add_state("x", {DType::float32, {Extent::tokens}, 8});
  const ValueId normed = graph.apply("norm", op::Norm{}, {x, add_matrix(graph, "gain", 1, 8)});
  const ValueId logits = graph.apply("router", op::Linear{true}, {normed, add_matrix(graph, "router", 2, 8)});
  const std::vector<ValueId> chosen = graph.add_node("route", op::Route{2, 1}, {logits});
  const std::vector<ValueId> groups = graph.add_node("groups", op::GroupRoutes{{0, 2}}, {chosen[0]});
  graph.set_result(graph.apply("experts", op::ExpertLinear{2, 8},
                               {normed, groups[0], groups[1], add_matrix(graph, "w", 16, 8)}));
  EXPECT_THAT(chains_of(graph), testing::ElementsAre("norm linear", "route group_routes"));
}

TEST(Chains, LeaveOutWhatAnotherNodeReadsToo) {
  for (const bool shares_norm : {false, true}) {
    Graph graph;
    const ValueId x = graph.add_state("x", {DType::float32, {Extent::tokens}, 8});
    const ValueId normed = graph.apply("norm", op::Norm{}, {x, add_matrix(graph, "gain", 1, 8)});
    const ValueId product = graph.apply("linear", op::Linear{}, {normed, add_matrix(graph, "w", 8, 8)});
    const ValueId view = graph.apply("view", op::Columns{{0, 8}}, {product});
    const ValueId active = graph.apply("activation", op::Activation{}, {product});
    graph.set_result(graph.apply("add", op::Add{}, {active, shares_norm ? normed : view}));
    EXPECT_THAT(chains_of(graph), testing::ElementsAre(shares_norm ? "linear activation" : "norm linear"));
  }
}

TEST(Chains, WriteOverNothingThatTheyRead) {
  const Graph graph = fused_llama(1);
  const std::vector<NodeId> order = sort_nodes(graph);
  const MemoryPlan plan = plan_memory(graph, order, {{64, 2, 64}, 3, 5}, no_workspace);
  ASSERT_FALSE(plan.chains.empty());
  const auto bytes = [&](ValueId id) {
    const Allocation& place = plan.values[graph.owner(id)];
    return place.arena == Arena::activations ? Range{place.offset, place.offset + place.bytes} : Range{};
  };
  for (const Range& chain : plan.chains) {
    const Node& last = graph.node(order[chain.end - 1]);
    for (int64_t position = chain.begin; position < chain.end; ++position) {
      for (const ValueId input : graph.node(order[position]).inputs) {
        EXPECT_TRUE(intersect(bytes(input), bytes(last.outputs[0])).empty()) << last.name;
      }
    }
  }
}

}  // namespace
}  // namespace infer_dist
