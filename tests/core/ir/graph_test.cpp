#include "core/ir/dump.h"
#include "core/passes/sort.h"
#include "tests/core/small_graphs.h"
#include "tests/support/errors.h"

namespace infer_dist {
namespace {

constexpr MatrixType token_rows(int64_t columns, DType dtype = DType::float32) {
  return {dtype, {Extent::tokens}, columns};
}

TEST(ShapeInference, GivesTheOutputsTypes) {
  const auto output = [](const Op& op, const std::vector<MatrixType>& inputs) {
    return describe(infer_results(op, inputs).at(0).type);
  };
  const MatrixType x = token_rows(8, DType::bfloat16);
  const MatrixType weight{DType::bfloat16, {Extent::one, 24}, 8};
  EXPECT_EQ(output(op::Linear{}, {x, weight}), "bfloat16[T, 24]");
  EXPECT_EQ(output(op::Linear{true}, {x, weight}), "float32[T, 24]");
  EXPECT_EQ(output(op::SelectRows{}, {x}), "bfloat16[R, 8]");
  EXPECT_EQ(output(op::AllGather{"g", 3}, {x}), "bfloat16[3T, 8]");
  EXPECT_EQ(output(op::JoinShards{3}, {{DType::float32, {Extent::tokens, 3}, 8}}), "float32[T, 24]");
}

TEST(ShapeInference, RefusesInputsThatDoNotSuit) {
  const MatrixType x = token_rows(16);
  const MatrixType ids = token_rows(1, DType::int32);
  const MatrixType weight{DType::float32, {Extent::one, 24}, 16};
  const MatrixType vector{DType::float32, {}, 4};
  const AttentionShape shape{.query_heads = 2, .kv_heads = 1, .head_size = 8, .group = 2, .page_size = 4};
  AttentionShape straddling = shape;
  straddling.group_offset = 1;
  const MatrixType cache = cache_type(DType::float32, shape);
  const MatrixType table{DType::int32, {Extent::slots}, 4};
  const MatrixType lengths{DType::int32, {Extent::sequences}, 1};
  const auto expect_refusal = [](const Op& op, const std::vector<MatrixType>& inputs, const char* reason) {
    EXPECT_THAT([&] { infer_results(op, inputs); }, throws_naming(reason)) << name_of(op);
  };
  expect_refusal(op::Add{}, {x}, "inputs, not 1");
  expect_refusal(op::Add{}, {x, token_rows(16, DType::float16)}, "two equal float");
  expect_refusal(op::Multiply{}, {ids, ids}, "two equal float");
  expect_refusal(op::Linear{}, {token_rows(24), weight}, "width");
  expect_refusal(op::Linear{}, {x, weight, vector}, "a vector");
  expect_refusal(op::AddNorm{}, {x, x, vector}, "a vector");
  expect_refusal(op::Embedding{}, {x, weight}, "ids");
  expect_refusal(op::Rotary{6}, {x, ids, vector}, "whole heads");
  expect_refusal(op::Rotary{4}, {x, ids, vector}, "a vector");
  expect_refusal(op::GroupedNorm{}, {token_rows(6), vector}, "whole groups");
  expect_refusal(op::RotaryTable{}, {ids, vector, {DType::float32, {}, 3}}, "a vector");
  expect_refusal(op::RotateByTable{4}, {x, token_rows(8)}, "fits a head");
  expect_refusal(op::Attention{shape}, {x, cache, cache, table, lengths, vector}, "a vector");
  expect_refusal(op::AppendKv{8, 4}, {x, x, ids, cache, cache}, "caches");
  expect_refusal(op::Attention{shape}, {token_rows(8), cache, cache, table, lengths}, "number of heads");
  expect_refusal(op::Attention{straddling}, {x, cache, cache, table, lengths}, "do not map");
  expect_refusal(op::Attention{shape}, {x, cache, cache, lengths, table}, "page table");
  expect_refusal(op::Sample{17}, {{DType::float32, {Extent::logit_rows}, 16}, ids, slots_type()},
                 "vocabulary");
  const MatrixType logits{DType::float32, {Extent::logit_rows}, 16};
  expect_refusal(op::Sample{16}, {logits, ids, slots_type(), logits}, "results so far");
  expect_refusal(op::ProposeTokens{{3, 20}}, {logits, ids}, "vocabulary");
  expect_refusal(op::ChooseTokens{{3, 19}}, {logits, ids, slots_type(), logits}, "proposals");
  expect_refusal(op::ChooseInNucleus{}, {logits, slots_type(), logits}, "tallies");
  expect_refusal(op::Columns{{8, 17}}, {x}, "outside");
  expect_refusal(op::JoinShards{2}, {x}, "every rank");
}

TEST(GraphTest, ErrorsNameTheNodeAndItsInputs) {
  Graph graph;
  const ValueId x = graph.add_state("x", token_rows(8));
  const ValueId weight = add_matrix(graph, "w", 4, 16);
  EXPECT_THAT(([&] { graph.apply("up", op::Linear{}, {x, weight}); }),
              throws_naming("node up: linear(float32[T, 8], float32[4, 16])"));
  EXPECT_THAT([&] { graph.replace_uses(x, weight); }, throws_naming("cannot take the place of x"));
}

TEST(GraphTest, ReplacingAValueRedirectsReadersViewsAndTheResult) {
  Graph graph;
  const ValueId x = graph.add_state("x", token_rows(8));
  const ValueId before = graph.apply("before", op::Activation{}, {x});
  const ValueId view = graph.apply("view", op::Columns{{0, 4}}, {before});
  const ValueId after = graph.apply("after", op::Activation{}, {x});
  graph.set_result(before);
  graph.replace_uses(before, after);
  EXPECT_EQ(graph.result(), after);
  EXPECT_EQ(graph.owner(view), after);
  graph.set_result(view);
  EXPECT_THAT(graph.live_nodes(), testing::ElementsAre(1, 2));
}

TEST(SortNodes, TiesGoToTheLowerIdAndInputsComeFirst) {
  Graph graph;
  const ValueId x = graph.add_state("x", token_rows(8));
  const ValueId dead = graph.apply("0", op::Activation{}, {x});
  const ValueId twice = graph.apply("1", op::Add{}, {dead, dead});
  const ValueId early = graph.apply("2", op::Activation{}, {x});
  graph.replace_uses(dead, graph.apply("3", op::Activation{}, {x}));
  const ValueId late = graph.apply("4", op::Activation{}, {early});
  graph.set_result(graph.apply("5", op::Add{}, {late, twice}));
  EXPECT_THAT(sort_nodes(graph), testing::ElementsAre(2, 3, 1, 4, 5));
}

TEST(SortNodes, ACycleIsNamedWithoutTheNodesAroundIt) {
  Graph graph;
  const ValueId x = graph.add_state("x", token_rows(8));
  const ValueId y = graph.add_state("y", token_rows(8));
  graph.set_result(graph.apply("after", op::Activation{}, {y}));
  const ValueId before = graph.apply("before", op::Activation{}, {x});
  const ValueId a = graph.apply("a", op::Add{}, {y, before});
  graph.replace_uses(y, graph.apply("c", op::Activation{}, {graph.apply("b", op::Activation{}, {a})}));
  EXPECT_THAT([&] { sort_nodes(graph); },
              testing::ThrowsMessage<Error>(testing::EndsWith("cycle: c -> a -> b -> c")));
}

TEST(Dump, ListsEachSourceOnceAndThenTheNodes) {
  Graph graph;
  const ValueId x = graph.add_state("x", token_rows(8));
  const ValueId weight = add_matrix(graph, "w", 8, 8, DType::bfloat16);
  add_matrix(graph, "unused", 8, 8);
  const ValueId sum =
      graph.apply("sum", op::AllReduce{"pair"}, {graph.apply("up", op::Linear{}, {x, weight})});
  graph.set_result(graph.apply("residual", op::Add{}, {x, sum}));
  EXPECT_EQ(dump(graph, sort_nodes(graph)),
            "%0 float32[T, 8] = state  # x\n"
            "%1 bfloat16[8, 8] = weight w[0:8, 0:8]  # w\n"
            "\n"
            "%3 float32[T, 8] = linear(%0, %1)  # up\n"
            "%4 float32[T, 8] = all_reduce(%3) group=pair  # sum\n"
            "%5 float32[T, 8] = add(%0, %4)  # residual\n");
}

}  // namespace
}  // namespace infer_dist
