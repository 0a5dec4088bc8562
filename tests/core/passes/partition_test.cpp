#include "core/passes/partition.h"

#include <algorithm>

#include "core/ops/attention.h"
#include "core/ops/collectives.h"
#include "core/ops/rope.h"
#include "core/passes/fuse.h"
#include "core/passes/sort.h"
#include "tests/core/small_graphs.h"
#include "tests/support/errors.h"

namespace infer_dist {
namespace {

Graph fused_part(const Graph& whole, int32_t rank, int32_t ranks, Joining joining) {
  Graph part = partition(whole, {"tensor", rank, ranks}, joining);
  fuse(part, all_fusions());
  return part;
}

class EitherJoining : public testing::TestWithParam<Joining> {};

// For each stored tensor, how often each of its elements is loaded by all ranks together.
std::map<std::string, std::vector<int>> count_loads(const Graph& whole, int32_t ranks, Joining joining) {
  std::map<std::string, std::vector<int>> loads;
  for (const TensorInfo& tensor : models::tensors_of(whole))
    loads[tensor.name].resize(tensor.rows() * tensor.columns());
  for (int32_t rank = 0; rank < ranks; ++rank) {
    for (const WeightSpec& weight : models::weights_of(fused_part(whole, rank, ranks, joining))) {
      for (const WeightPiece& piece : weight.pieces) {
        EXPECT_LE(piece.to_row + (piece.transposed ? piece.columns : piece.rows).size(), weight.rows);
        EXPECT_LE(piece.to_column + (piece.transposed ? piece.rows : piece.columns).size(), weight.columns);
        std::vector<int>& counts = loads.at(piece.tensor);
        for (int64_t row = piece.rows.begin; row < piece.rows.end; ++row) {
          for (int64_t column = piece.columns.begin; column < piece.columns.end; ++column)
            ++counts.at(row * piece.shape.back() + column);
        }
      }
    }
  }
  return loads;
}

TEST_P(EitherJoining, SlicesCoverEachTensorOnce) {
  for (const Graph& whole : {small_llama(), small_llama(true), small_gpt2()}) {
    for (const int32_t ranks : {1, 2, 4, 9}) {
      for (const auto& [name, counts] : count_loads(whole, ranks, GetParam())) {
        const auto has = [&tensor = name](const char* part) {
          return tensor.find(part) != std::string::npos;
        };
        const bool replicated = has("norm") || has("ln_") || has("wpe");
        // A KV head is on each rank that has one of its three query heads.
        const int most = replicated ? ranks : has("k_proj") || has("v_proj") ? std::min(ranks, 3) : 1;
        EXPECT_GE(std::ranges::min(counts), replicated ? ranks : 1) << name << " on " << ranks;
        EXPECT_LE(std::ranges::max(counts), most) << name << " on " << ranks;
      }
    }
  }
}

TEST(Partition, CollectivesVanishOnOneRank) {
  const Graph whole = small_llama();
  auto ops = count_ops(whole);
  EXPECT_EQ(count_ops(partition(whole, {"tensor", 0, 1})), ops);
  ops.insert({{"all_reduce", 5},
              {"all_gather", 4},
              {"join_shards", 2},
              {"propose_tokens", 1},
              {"choose_tokens", 1},
              {"choose_in_nucleus", 1}});
  EXPECT_EQ(count_ops(partition(whole, {"tensor", 1, 2})), ops);
}

TEST(Partition, GatheringGivesEachLinearLayerTheWidthOfOneRankAndAddsNoFloats) {
  const auto widths = [](const Graph& graph) {
    std::vector<int64_t> all;
    for (const NodeId id : sort_nodes(graph)) {
      const Node& node = graph.node(id);
      if (node.op.is<op::Linear>()) all.push_back(graph.value(node.inputs[0]).type.columns());
      if (const auto sum = node.match<op::AllReduce>()) {
        EXPECT_TRUE(sum->op.disjoint) << node.name;
      }
    }
    return all;
  };
  const Graph whole = small_llama();
  const Graph one = fused_part(whole, 0, 1, Joining::gathers);
  EXPECT_EQ(widths(one), (std::vector<int64_t>{72, 72, 72, 104, 72, 72, 72, 104, 72}));
  for (const int32_t ranks : {2, 4, 9}) {
    const Graph part = fused_part(whole, 1, ranks, Joining::gathers);
    EXPECT_EQ(widths(part), widths(one));
    auto ops = count_ops(part);
    EXPECT_EQ(ops["all_gather"], 2 * 4 + 1);
    EXPECT_EQ(ops["all_reduce"], 1);
    EXPECT_EQ(ops["propose_tokens"], 0);
  }
}

TEST(Partition, AParallelBlockHasOneAllReduce) {
  Graph whole;
  const ValueId x = add_tokens(whole, "x", 16);
  const auto branch = [&](const std::string& name) {
    const ValueId up = whole.add_weight(name + ".up", {DType::float32, 32, 16}, Axis{});
    return whole.apply(name, op::Linear{},
                       {whole.apply(name, op::Linear{}, {x, up}), add_matrix(whole, name + ".down", 16, 32)});
  };
  const ValueId branches = whole.apply("branches", op::Add{}, {branch("attention"), branch("mlp")});
  whole.set_outputs({{"y", whole.apply("residual", op::Add{}, {x, branches})}});
  EXPECT_EQ(count_ops(partition(whole, {"tensor", 1, 2}))["all_reduce"], 1);
}

TEST(Partition, ANormAcrossHeadsSeesTheWholeRowAndEachRankKeepsItsHeads) {
  Graph whole;
  const ValueId x = add_tokens(whole, "x", 16);
  const ValueId k =
      whole.apply("k", op::Linear{}, {x, whole.add_weight("w", {DType::float32, 12, 16}, Axis{})});
  const ValueId normed = whole.apply("norm", op::Norm{}, {k, add_matrix(whole, "gain", 1, 12)});
  const Axis kv_heads{Axis::Kind::kv_heads, 4, 2, 6};
  const ValueId heads = whole.apply("heads", op::Reshard{kv_heads}, {normed});
  const ValueId q =
      whole.apply("q", op::Reshard{{Axis::Kind::query_heads, 4, 2, 6}}, {add_tokens(whole, "q", 24)});
  const op::Attention attention{
      {.query_heads = 4, .kv_heads = 2, .head_size = 6, .group = 2, .page_size = 1}};
  const ValueId cache = whole.add_state("cache", attention.cache_type(DType::float32));
  const auto caches =
      whole.add("append", op::AppendKv{6, 1},
                {heads, heads, whole.add_input("rows", integer_per(symbol::tokens)), cache, cache});
  const ValueId attended =
      whole.apply("attention", attention,
                  {q, caches.k_cache, caches.v_cache, whole.add_state("table", integer_per(symbol::slots)),
                   whole.add_input("lengths", integer_per(symbol::sequences))});
  whole.set_outputs({{"y", whole.apply("out", op::Linear{}, {attended, add_matrix(whole, "o", 16, 24)})}});
  for (int32_t rank = 0; rank < 4; ++rank) {
    const Graph part = partition(whole, {"tensor", rank, 4});
    const std::vector<NodeId> live = part.live_nodes();
    const auto found = std::ranges::find(live, "heads", [&](NodeId id) { return part.node(id).name; });
    ASSERT_NE(found, live.end());
    const NodeOf<op::Slice> own = part.node(*found).match<op::Slice>().value();
    EXPECT_EQ(own.op.range, (Range{rank / 2 * 6, rank / 2 * 6 + 6}));
    EXPECT_EQ(part.type(part.match_producer<op::Norm>(own.in.x).value().in.x), token_rows(12));
  }
}

TEST(Partition, TheResidualStreamIsWholeOnceItHasBeenReduced) {
  const Graph part = partition(small_llama(), {"tensor", 1, 2});
  for (const NodeId id : part.live_nodes()) {
    if (const auto add = part.node(id).match<op::Add>()) {
      EXPECT_TRUE(part.match_producer<op::AllReduce>(add->in.b)) << add->name;
    }
  }
}

// A line for each node in order, with the places of what collectives read and write.
std::string schedule_of(const Graph& graph) {
  const std::vector<NodeId> order = sort_nodes(graph);
  // Workspaces differ between ranks, as their shards do.
  const MemoryPlan plan = plan_memory(graph, order, small_bounds({40, 4, 8}), TestTarget(99));
  std::string text = fmt::format("{} bytes", plan.bytes(Arena::collectives));
  for (const NodeId id : order) {
    const Node& node = graph.node(id);
    text += fmt::format("\n{} {} {}", id, node.name, node.op.name());
    if (!node.op.is_collective()) continue;
    for (const ValueId value : {graph.owner(node.inputs[0]), node.outputs[0]}) {
      EXPECT_EQ(plan.values[value].arena, Arena::collectives);
      text += fmt::format(" {}+{}", plan.values[value].offset, plan.values[value].bytes);
    }
  }
  return text;
}

TEST_P(EitherJoining, AllRanksGetTheSameOrderAndCollectivesArena) {
  for (const Graph& whole : {small_llama(), small_gpt2()}) {
    for (const int32_t ranks : {2, 5}) {
      const std::string first = schedule_of(fused_part(whole, 0, ranks, GetParam()));
      for (int32_t rank = 1; rank < ranks; ++rank)
        EXPECT_EQ(schedule_of(fused_part(whole, rank, ranks, GetParam())), first);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Partition, EitherJoining, testing::Values(Joining::sums, Joining::gathers),
                         [](const auto& joining) {
                           return joining.param == Joining::sums ? "Sums" : "Gathers";
                         });

TEST(ShardOf, EveryQueryHeadFindsItsKvHead) {
  for (const AttentionShape& whole :
       {AttentionShape{9, 3, 8, 3}, {4, 2, 8, 2}, {7, 1, 8, 7}, {32, 8, 8, 4}}) {
    for (int32_t ranks = 1; ranks <= whole.query_heads; ++ranks) {
      int64_t head = 0;
      for (int32_t rank = 0; rank < ranks; ++rank) {
        const TensorParallel parallel{"tensor", rank, ranks};
        const AttentionShape own = shard_of(whole, parallel);
        const Shard kv = shard_of({Axis::Kind::kv_heads, whole.query_heads, whole.kv_heads, 8}, 0, parallel);
        ASSERT_EQ(kv.width, own.kv_heads * 8);
        for (int32_t kv_head = 0; kv_head < own.kv_heads; ++kv_head) {
          ASSERT_FALSE(own.query_heads_of(kv_head).empty());
          for (int64_t i = 0; i < own.query_heads_of(kv_head).size(); ++i)
            ASSERT_EQ(head++ / whole.group, kv.origin / 8 + kv_head);
        }
      }
      EXPECT_EQ(head, whole.query_heads);
    }
  }
}

TEST(ShardOf, FeaturesAreAlignedAndPaddedOnlyAtTheEnd) {
  for (const int64_t length : {1, 8, 211, 50257, 128256}) {
    for (int32_t ranks = 1; ranks <= 9; ++ranks) {
      const int64_t width = shard_of(Axis{}, length, {"tensor", 0, ranks}).width;
      EXPECT_EQ(width % 8, 0);
      EXPECT_LT(width - ceil_div(length, ranks), 64);
      int64_t covered = 0;
      for (int32_t rank = 0; rank < ranks; ++rank) {
        const Shard shard = shard_of(Axis{}, length, {"tensor", rank, ranks});
        EXPECT_EQ(shard.width, width);
        EXPECT_EQ(shard.range.size(), std::min(width, length - covered));
        EXPECT_TRUE(shard.range.empty() ? shard.origin >= length : shard.range.begin == covered);
        covered += shard.range.size();
      }
      EXPECT_EQ(covered, length);
    }
  }
}

}  // namespace
}  // namespace infer_dist
