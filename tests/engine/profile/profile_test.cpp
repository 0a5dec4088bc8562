#include <random>

#include <gtest/gtest.h>
#include "core/ops/attention.h"
#include "core/passes/isolate.h"
#include "core/passes/partition.h"
#include "engine/profile/step_cost.h"
#include "engine/profile/typical_steps.h"
#include "tests/core/small_graphs.h"

namespace infer_dist::engine {
namespace {

TEST(IsolatedRank, KeepsItsLinearLayersAndHasNoCollective) {
  for (int32_t ranks = 1; ranks <= 9; ++ranks) {
    Graph graph = partition(small_llama(), {"named", 0, ranks});
    const int linears = count_ops(graph).at("linear");
    EXPECT_EQ(isolate_first_rank(graph, 211), std::min<int64_t>(211, round_up(ceil_div(211, ranks), 8)));
    EXPECT_EQ(count_ops(graph).at("linear"), linears);
    for (const NodeId id : graph.live_nodes()) EXPECT_FALSE(graph.node(id).op.is_collective());
  }
}

TEST(StepCost, OfAttentionEqualsACountOfTheUnmaskedScores) {
  std::mt19937 random(0);
  const auto below = [&](uint32_t bound) { return static_cast<int32_t>(random() % bound); };
  for (int trial = 0; trial < 200; ++trial) {
    const int32_t window = below(12);
    Graph graph = small_llama();
    NodeId attention = 0;
    while (!graph.node(attention).op.is<op::Attention>()) ++attention;
    NodeOf<op::Attention> node = graph.node(attention).match<op::Attention>().value();
    node.op.shape.window = window;
    graph.update_node(attention, node.op, node.in);

    Step step;
    int64_t scores = 0;
    int64_t keys = 0;
    for (int32_t count = 1 + below(3); count > 0; --count) {
      const StepSequence sequence{.token_count = 1 + below(6), .start = below(20)};
      step.sequences.push_back(sequence);
      step.token_ids.resize(step.token_ids.size() + sequence.token_count);
      const int32_t end = sequence.start + sequence.token_count;
      for (int32_t key = 0; key < end; ++key) {
        const int64_t before = scores;
        for (int32_t query = sequence.start; query < end; ++query)
          scores += key <= query && (window == 0 || query - key < window) ? 1 : 0;
        keys += scores > before ? 1 : 0;
      }
    }
    // 9 query heads and 3 KV heads of 8, in float32. Beside the cache, it reads Q and the lengths.
    const Cost cost = cost_of(graph, {&attention, 1}, step);
    EXPECT_EQ(cost.flops, 2 * 2 * scores * 72);
    EXPECT_EQ(cost.bytes,
              4 * (2 * keys * 24 + 2 * std::ssize(step.token_ids) * 72 + std::ssize(step.sequences)));
  }
}

TEST(TypicalSteps, AreFromTheMiddleOfTheJobAndBringTheirWholeTables) {
  for (const int32_t decodes : {1, 2, 63, 64, 65, 129, 1000}) {
    // Two cache groups, and a page for each token, whose indices are its position and that plus 5,000.
    TypicalSteps steps({.max_sequences = 4, .cache_groups = 2});
    steps.add({{{.slot = 3, .token_count = 3, .page_count = 3}}, {7, 7, 7}, {}, {9, 9, 9, 9, 9, 9}});
    steps.add({{{.slot = 3, .token_count = 2, .page_count = 2}}, {7, 7}, {}, {0, 5000, 1, 5001}});
    for (int32_t position = 2; position < 2 + decodes; ++position)
      steps.add({{{3, 0, 1, position, 1, position, 1, 0}}, {token_in_slot}, {}, {position, 5000 + position}});

    const std::vector<TypicalStep> typical = steps.choose();
    ASSERT_EQ(typical.size(), 2);
    EXPECT_EQ(typical[0].kind, StepKind::prefill);
    EXPECT_EQ(typical[0].step.token_ids.size(), 3);
    EXPECT_EQ(typical[1].kind, StepKind::decode);
    EXPECT_EQ(typical[1].steps_of_kind, decodes);
    const StepSequence& sequence = typical[1].step.sequences.at(0);
    EXPECT_NEAR(sequence.start - 2, decodes / 2.0, 1 + decodes / 32.0);
    EXPECT_EQ(sequence.continues, 0);
    EXPECT_EQ(sequence.first_page, 0);
    EXPECT_EQ(sequence.page_count, sequence.start + 1);
    std::vector<int32_t> pages;
    for (int32_t position = 0; position <= sequence.start; ++position)
      pages.insert(pages.end(), {position, 5000 + position});
    EXPECT_EQ(typical[1].step.new_pages, pages);
  }
}

}  // namespace
}  // namespace infer_dist::engine
