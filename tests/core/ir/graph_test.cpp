#include "core/ir/dump.h"
#include "core/ops/collectives.h"
#include "core/passes/sort.h"
#include "tests/core/small_graphs.h"
#include "tests/support/errors.h"

namespace infer_dist {
namespace {

TEST(GraphTest, ErrorsNameTheNodeAndItsInputs) {
  Graph graph;
  const ValueId x = add_tokens(graph, "x", 8);
  const ValueId weight = add_matrix(graph, "w", 4, 16);
  EXPECT_THAT(([&] { graph.apply("up", op::Linear{}, {x, weight}); }),
              throws_naming("node up: linear(float32[T, 8], float32[4, 16])"));
  EXPECT_THAT([&] { graph.replace_uses(x, weight); }, throws_naming("cannot take the place of x"));
}

TEST(GraphTest, ReplacingAValueRedirectsReadersViewsAndOutputs) {
  Graph graph;
  const ValueId x = add_tokens(graph, "x", 8);
  const ValueId before = graph.apply("before", op::Activation{}, {x});
  const ValueId view = graph.apply("view", op::Slice::columns({0, 4}), {before});
  const ValueId after = graph.apply("after", op::Activation{}, {x});
  graph.set_outputs({{"y", before}});
  graph.replace_uses(before, after);
  EXPECT_EQ(graph.outputs()[0].value, after);
  EXPECT_EQ(graph.owner(view), after);
  graph.set_outputs({{"y", view}});
  EXPECT_THAT(graph.live_nodes(), testing::ElementsAre(1, 2));
}

TEST(SortNodes, TiesGoToTheLowerIdAndInputsComeFirst) {
  Graph graph;
  const ValueId x = add_tokens(graph, "x", 8);
  const ValueId dead = graph.apply("0", op::Activation{}, {x});
  const ValueId twice = graph.apply("1", op::Add{}, {dead, dead});
  const ValueId early = graph.apply("2", op::Activation{}, {x});
  graph.replace_uses(dead, graph.apply("3", op::Activation{}, {x}));
  const ValueId late = graph.apply("4", op::Activation{}, {early});
  graph.set_outputs({{"y", graph.apply("5", op::Add{}, {late, twice})}});
  EXPECT_THAT(sort_nodes(graph), testing::ElementsAre(2, 3, 1, 4, 5));
}

TEST(SortNodes, SectionsComeInOrderAndMayNotReadALaterOne) {
  Graph graph;
  const ValueId x = add_tokens(graph, "x", 8);
  graph.enter_section("late");
  const ValueId late = graph.apply("late", op::Activation{}, {x});
  graph.enter_section(main_section);
  graph.set_outputs({{"late", late}, {"early", graph.apply("early", op::Activation{}, {x})}});
  EXPECT_THAT(sort_nodes(graph), testing::ElementsAre(1, 0));
  graph.set_outputs({{"y", graph.apply("reader", op::Activation{}, {late})}});
  EXPECT_THAT([&] { sort_nodes(graph); }, throws_naming("reader reads late", "later section"));
}

TEST(SortNodes, ACycleIsNamedWithoutTheNodesAroundIt) {
  Graph graph;
  const ValueId x = add_tokens(graph, "x", 8);
  const ValueId y = add_tokens(graph, "y", 8);
  graph.set_outputs({{"y", graph.apply("after", op::Activation{}, {y})}});
  const ValueId before = graph.apply("before", op::Activation{}, {x});
  const ValueId a = graph.apply("a", op::Add{}, {y, before});
  graph.replace_uses(y, graph.apply("c", op::Activation{}, {graph.apply("b", op::Activation{}, {a})}));
  EXPECT_THAT([&] { sort_nodes(graph); },
              testing::ThrowsMessage<Error>(testing::EndsWith("cycle: c -> a -> b -> c")));
}

TEST(Dump, ListsEachSourceOnceAndThenTheNodes) {
  Graph graph;
  const ValueId x = add_tokens(graph, "x", 8);
  const ValueId weight = add_matrix(graph, "w", 8, 8, DType::bfloat16);
  add_matrix(graph, "unused", 8, 8);
  const ValueId sum =
      graph.apply("sum", op::AllReduce{"pair"}, {graph.apply("up", op::Linear{}, {x, weight})});
  graph.enter_section("late");
  graph.set_outputs({{"y", graph.apply("residual", op::Add{}, {x, sum})}});
  EXPECT_EQ(dump(graph, sort_nodes(graph)),
            "%1 float32[T, 8] = input  # x\n"
            "%2 bfloat16[8, 8] = weight w[0:8, 0:8]  # w\n"
            "\n"
            "%4 float32[T, 8] = linear(%1, %2)  # up\n"
            "%5 float32[T, 8] = all_reduce(%4) group=pair  # sum\n"
            "section late:\n"
            "%6 float32[T, 8] = add(%1, %5)  # residual\n"
            "output %6  # y\n");
}

}  // namespace
}  // namespace infer_dist
