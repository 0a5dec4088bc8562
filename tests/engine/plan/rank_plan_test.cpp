#include "tests/engine/hand_made_model.h"
#include "tests/support/errors.h"

namespace infer_dist::engine {
namespace {

class RankPlanTest : public testing::Test {
 protected:
  // K and V of one layer, for 16 tokens of two heads of 8 floats.
  static constexpr int64_t page_bytes = int64_t{2} * 16 * 2 * 8 * 4;

  RankPlan plan(const PlanSettings& settings) const { return {spec_, nullptr, settings, {}, *backend_}; }

  static int64_t budget_for(const RankPlan& plan, int64_t pages) {
    return plan.weight_bytes() + plan.activation_bytes() + pages * page_bytes;
  }

 private:
  models::ModelSpec spec_ = HandMadeModel(4, 2, {0, 5, 0}).model().spec;
  std::unique_ptr<Backend> backend_ = kernels::make_cpu_backend(1);
};

TEST_F(RankPlanTest, FillsTheBudgetAndNoMore) {
  RankPlan full = plan({});
  const int64_t budget = budget_for(full, 100);
  EXPECT_EQ(full.affordable_pages(budget), 100);
  EXPECT_EQ(full.affordable_pages(budget - 1), 99);
  full.set_pages(100);
  EXPECT_EQ(full.weight_bytes() + full.activation_bytes() + full.cache_bytes(), budget);
  EXPECT_EQ(full.limits().cache_groups, 3);
}

TEST_F(RankPlanTest, TakesNoMorePagesThanItsSequencesCanUse) {
  EXPECT_EQ(plan({.context_length = 33, .max_sequences = 5}).affordable_pages(int64_t{1} << 50), 3 * 15);
}

TEST_F(RankPlanTest, CutsTheContextToTheCache) {
  RankPlan small = plan({.pages = 3});
  small.set_pages(small.affordable_pages(budget_for(small, 100)));
  EXPECT_EQ(small.limits().context_length, 48);
}

TEST_F(RankPlanTest, DoesNotCutAReproducibleContext) {
  EXPECT_THAT(([&] { plan({.pages = 3, .reproducible = true}).affordable_pages(1 << 30); }),
              throws_naming<InputError>("holds 48 tokens", "--max-model-len 512, the model's"));
}

TEST_F(RankPlanTest, AWindowNeedsOnlyItselfAndAStep) {
  RankPlan small = plan({.max_tokens = 12, .pages = 10});
  small.set_pages(small.affordable_pages(budget_for(small, 100)));
  EXPECT_EQ(small.limits().context_length, (30 - 2) / 2 * 16);
}

TEST_F(RankPlanTest, SaysWhatWouldHelp) {
  const RankPlan usual = plan({});
  EXPECT_THAT([&] { usual.affordable_pages(-5); }, throws_naming<InputError>("has 0 B", "more ranks"));
  EXPECT_THAT([&] { usual.affordable_pages(usual.weight_bytes()); }, throws_naming<InputError>("Spread it"));
  EXPECT_THAT([&] { usual.affordable_pages(budget_for(usual, 3) - 1); },
              throws_naming<InputError>("Lower --max-num-batched-tokens"));
  EXPECT_THAT([&] { usual.affordable_pages(budget_for(usual, 30)); },
              throws_naming<InputError>("KV cache of 512 tokens", "--max-model-len to 160 or less"));
  EXPECT_GE(plan({.context_length = 160}).affordable_pages(budget_for(usual, 30)), 30);
  EXPECT_THAT([&] { plan({.pages = 50}).affordable_pages(budget_for(usual, 3 * 40)); },
              throws_naming<InputError>("--num-gpu-blocks-override to 40"));
}

TEST_F(RankPlanTest, RefusesAContextThatModelOrCacheCannotHold) {
  EXPECT_THAT([&] { plan({.context_length = 513}); }, throws_naming<InputError>("513", "only 512 positions"));
  EXPECT_THAT(([&] { plan({.context_length = 33, .pages = 2}).affordable_pages(1 << 30); }),
              throws_naming<InputError>("holds 32 tokens", "--max-model-len 33"));
}

}  // namespace
}  // namespace infer_dist::engine
