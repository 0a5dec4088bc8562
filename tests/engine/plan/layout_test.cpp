#include "engine/plan/layout.h"

#include "tests/engine/hand_made_model.h"
#include "tests/support/errors.h"
#include "tests/support/random.h"
#include "tests/support/test_target.h"

namespace infer_dist::engine {
namespace {

// Of a model that needs `least_ranks` for a replica.
std::string chosen_flags(const LayoutFlags& flags, int32_t ranks, int32_t on_node, int32_t least_ranks = 1) {
  return flags_of(choose_layout(flags, ranks, on_node, [&](const dist::Layout& layout) {
    return layout.tensor * layout.stages >= least_ranks;
  }));
}

TEST(Layout, FurtherNodesAreReplicasOrStages) {
  EXPECT_EQ(chosen_flags({}, 8, 8), "-tp 8 -pp 1 -dp 1");
  EXPECT_EQ(chosen_flags({}, 24, 4), "-tp 4 -pp 1 -dp 6");
  EXPECT_EQ(chosen_flags({}, 24, 4, 5), "-tp 4 -pp 2 -dp 3");
  EXPECT_EQ(chosen_flags({}, 24, 4, 13), "-tp 4 -pp 6 -dp 1");
  EXPECT_EQ(chosen_flags({}, 24, 4, 25), "-tp 24 -pp 1 -dp 1");
}

TEST(Layout, OneSizeTakesWhatIsLeft) {
  EXPECT_EQ(chosen_flags({.tensor = 2}, 8, 8), "-tp 2 -pp 1 -dp 4");
  EXPECT_EQ(chosen_flags({.tensor = 2, .stages = 2}, 8, 8), "-tp 2 -pp 2 -dp 2");
  EXPECT_EQ(chosen_flags({.stages = 2}, 8, 2), "-tp 4 -pp 2 -dp 1");
  EXPECT_EQ(chosen_flags({.stages = 2, .replicas = 4}, 8, 2), "-tp 1 -pp 2 -dp 4");
}

TEST(Layout, SizesThatMissTheRanksAreRefused) {
  EXPECT_THAT([] { chosen_flags({.stages = 3}, 8, 8); },
              throws_naming<InputError>("--pipeline-parallel-size is 3", "has 8 ranks"));
  EXPECT_THAT(([] { chosen_flags({.tensor = 2, .replicas = 2}, 8, 8); }),
              throws_naming<InputError>("is 2 and --data-parallel-size is 2", "-np 4"));
  EXPECT_THAT(([] { chosen_flags({65536, 65536, 1}, 1, 1); }), throws_naming<InputError>("-np 4294967296"));
}

TEST(Layout, ListsThoseThatTheModelAllows) {
  const models::ModelSpec spec = HandMadeModel(2, 1, {0, 0, 0}).model().spec;
  EXPECT_EQ(layouts_of(spec, 4), (std::vector<dist::Layout>{{1, 1, 4}, {2, 1, 2}, {1, 2, 2}, {2, 2, 1}}));
}

TEST(Layout, StagesTakeEachLayerOnce) {
  Dice dice(1);
  for (int round = 0; round < 500; ++round) {
    std::vector<int64_t> costs(dice.between(1, 40));
    for (int64_t& cost : costs) cost = dice.between(1, 100);
    costs.back() += dice.between(0, 2000);
    const int32_t stages = dice.between(1, static_cast<int32_t>(costs.size()));
    int64_t next = 0;
    for (int32_t index = 0; index < stages; ++index) {
      const Range layers = layers_of(costs, {index, stages});
      ASSERT_EQ(layers.begin, next);
      ASSERT_GT(layers.size(), 0);
      next = layers.end;
    }
    ASSERT_EQ(next, std::ssize(costs));
  }
}

TEST(Layout, StagesHaveAboutEqualCosts) {
  const std::vector<int64_t> costs = {10, 10, 10, 10, 40, 20, 20};
  EXPECT_EQ(layers_of(costs, {0, 3}), (Range{0, 4}));
  EXPECT_EQ(layers_of(costs, {1, 3}), (Range{4, 5}));
  EXPECT_EQ(layers_of(costs, {2, 3}), (Range{5, 7}));
}

TEST(Layout, TheHeadCountsAsLayersOfTheLastStage) {
  // Llama 3 8B, whose head is as large as 2.4 layers.
  const models::ModelSpec spec = models::read_model_spec(
      R"({"model_type": "llama", "vocab_size": 128256, "intermediate_size": 14336, "num_key_value_heads": 8})");
  const TestTarget none;
  const auto layers_in = [&](dist::Stage stage) {
    return RankPlan(spec, nullptr, {}, {}, none, stage).layers();
  };
  EXPECT_EQ(layers_in({1, 2}), (Range{17, 32}));
  EXPECT_EQ(layers_in({3, 4}), (Range{26, 32}));
  EXPECT_THAT(([&] { layers_in({0, 33}); }), throws_naming<InputError>("32 layers", "33 pipeline"));
}

}  // namespace
}  // namespace infer_dist::engine
