#include "core/passes/fuse.h"

#include <gmock/gmock.h>

#include "core/ops/collectives.h"
#include "core/passes/partition.h"
#include "core/passes/sort.h"
#include "tests/core/small_graphs.h"

// The engine's tests show that fusions keep the results. These show that they happen, and where not.

namespace infer_dist {
namespace {

TEST(Fuse, EachFusionRewritesEveryLayerWhicheverOthersRun) {
  ASSERT_EQ(all_fusions().size(), 4);
  for (int subset = 0; subset < 16; ++subset) {
    SCOPED_TRACE(testing::Message() << "subset " << subset);
    std::map<std::string_view, bool> on;
    std::vector<Fusion> fusions;
    for (const Fusion& fusion : all_fusions()) {
      const bool chosen = (subset >> on.size()) % 2 == 1;
      on[fusion.name] = chosen;
      if (chosen) fusions.push_back(fusion);
    }
    Graph graph = partition(small_llama(), {"tensor", 1, 2});
    fuse(graph, fusions);
    EXPECT_EQ(sort_nodes(graph).back(), graph.value(graph.outputs()[0].value).producer);
    auto ops = count_ops(graph);
    EXPECT_EQ(ops["linear"], on.at("merge_linears") ? 9 : 15);
    EXPECT_EQ(ops["rope_append"], on.at("rope_append") ? 2 : 0);
    EXPECT_EQ(ops["rope"] + ops["append_kv"], on.at("rope_append") ? 0 : 6);
    EXPECT_EQ(ops["add_norm"], on.at("add_norm") ? 4 : 0);
    EXPECT_EQ(ops["add"] + ops["norm"], on.at("add_norm") ? 1 : 9);
    EXPECT_EQ(ops["gated_activation"], on.at("gated_activation") ? 2 : 0);
    EXPECT_EQ(ops["activation"] + ops["multiply"], on.at("gated_activation") ? 0 : 4);
  }
}

TEST(Fuse, LinearsAreMergedOnlyWhenAlikeAndFree) {
  enum class Second { alike, other_type, biased, shared_weight, reduced };
  using enum Second;
  for (const Second kind : {alike, other_type, biased, shared_weight, reduced}) {
    Graph graph;
    const ValueId x = add_tokens(graph, "x", 8);
    const ValueId first = graph.apply("first", op::Linear{}, {x, add_matrix(graph, "a", 8, 8)});
    op::Linear::Inputs<ValueId> inputs{
        x, add_matrix(graph, "b", 8, 8, kind == other_type ? DType::float16 : DType::float32)};
    if (kind == biased) inputs.bias = add_matrix(graph, "bias", 1, 8);
    ValueId second = graph.apply("second", op::Linear{}, inputs);
    if (kind == shared_weight) second = graph.apply("third", op::Linear{}, {second, inputs.weight});
    if (kind == reduced) second = graph.apply("sum", op::AllReduce{"tensor"}, {second});
    graph.set_outputs({{"y", graph.apply("add", op::Add{}, {first, second})}});
    fuse(graph, all_fusions());
    EXPECT_EQ(count_ops(graph)["slice"], kind == alike ? 2 : 0) << static_cast<int>(kind);
  }
}

}  // namespace
}  // namespace infer_dist
