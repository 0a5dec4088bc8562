#include <gmock/gmock.h>

#include "core/program/communicator.h"
#include "engine/plan/draft_plan.h"
#include "engine/speculate/prompt_lookup.h"
#include "tests/engine/hand_made_model.h"
#include "tests/engine/speculate/simulated_drafter.h"
#include "tests/support/errors.h"
#include "tests/support/test_target.h"

namespace infer_dist::engine {
namespace {

using Tokens = std::vector<int32_t>;

Tokens look_up(const Tokens& tokens, int32_t shortest, int32_t longest, int32_t count) {
  const SequenceRequest request;
  return PromptLookup(shortest, longest).draft(std::vector{DraftRequest{request, tokens, 0, count}}).at(0);
}

TEST(PromptLookup, TakesTheLongestRunAndOfThoseTheLatest) {
  const Tokens tokens = {1, 2, 3, 10, 11, 2, 3, 20, 21, 2, 3, 30, 31, 3, 40, 1, 2, 3};
  EXPECT_EQ(look_up(tokens, 1, 8, 2), (Tokens{10, 11}));
  EXPECT_EQ(look_up(tokens, 1, 2, 2), (Tokens{30, 31}));
  EXPECT_EQ(look_up(tokens, 1, 1, 1), Tokens{40});
  EXPECT_EQ(look_up(tokens, 4, 8, 2), Tokens());
  EXPECT_EQ(look_up({5}, 1, 8, 2), Tokens());
  EXPECT_EQ(look_up({7, 8, 7}, 1, 8, 5), (Tokens{8, 7, 8, 7, 8}));
}

TEST(PromptLookup, EqualsTryingEveryRun) {
  Dice dice(3);
  for (int round = 0; round < 500; ++round) {
    const Tokens tokens = random_prompt(dice.between(1, 30), dice.between(1, 4), round);
    const int32_t shortest = dice.between(1, 4);
    const int32_t longest = dice.between(shortest, 6);
    Tokens expected;
    for (int32_t length = shortest; length <= longest; ++length) {
      for (int64_t end = length; end < std::ssize(tokens); ++end) {
        if (std::equal(tokens.end() - length, tokens.end(), tokens.begin() + end - length))
          expected = {tokens[end]};
      }
    }
    ASSERT_EQ(look_up(tokens, shortest, longest, 1), expected) << round;
  }
}

constexpr DraftCosts lookup_costs{.token = 1.0 / 200, .waiting = 0.1};
constexpr DraftCosts model_costs{.token = 1.0 / 200, .waiting = 0.1, .draft_step = 0.15};

TEST(DraftPolicy, TakesFewerDraftsAsTheyCostMoreOrFailMore) {
  const auto best = [](const DraftCosts& costs, int64_t load, double chance, double backlog = 0) {
    return DraftPolicy(costs, load).best_count({chance, 8}, backlog);
  };
  EXPECT_EQ(best(lookup_costs, 1, 0.8), 8);
  EXPECT_EQ(best(lookup_costs, 64, 0.8), 3);
  EXPECT_EQ(best(lookup_costs, 64, 0.15), 0);
  EXPECT_EQ(best(lookup_costs, 1, 0.05), 0);
  EXPECT_EQ(best({.token = 1.0 / 200, .experts = 0.5, .waiting = 0.1}, 1, 0.5), 0);
  EXPECT_EQ(best(model_costs, 1, 0.8), 5);
  EXPECT_EQ(best(model_costs, 1, 0.2), 0);
  EXPECT_EQ(best(model_costs, 1, 0.8, 1000), 0);
}

TEST(DraftPolicy, OneSequenceDoesNotHoldUpMany) {
  const std::vector<DraftEstimate> one = {{0.7, 4}};
  EXPECT_TRUE(DraftPolicy(lookup_costs, 4).pays(one));
  EXPECT_FALSE(DraftPolicy(lookup_costs, 60).pays(one));
}

class BackingOff : public testing::Test {
 protected:
  static constexpr EngineLimits limits{.vocabulary_size = 50,
                                       .context_length = 4096,
                                       .max_tokens = 512,
                                       .max_sequences = 100,
                                       .max_logit_rows = 512,
                                       .page_size = 16,
                                       .pages = 1024,
                                       .steps_in_flight = 2};

  // Returns the steps.
  int64_t generate(int32_t sequences, int32_t tokens) {
    for (int32_t id = 0; id < sequences; ++id) scheduler.add(id, {{id % 40}, tokens});
    int64_t steps = 0;
    for (; !scheduler.idle(); ++steps) {
      while (scheduler.steps_in_flight() < limits.steps_in_flight) {
        const std::optional<Step> step = scheduler.schedule();
        if (!step) break;
        device.submit(*step);
      }
      scheduler.retire(device.collect());
    }
    return steps;
  }

  SimulatedDrafter drafter{limits.vocabulary_size, 0};
  Speculation speculation{drafter, {.costs = model_costs}, limits};
  Scheduler scheduler{limits, nullptr, &speculation};
  SimulatedDevice device{limits};
};

TEST_F(BackingOff, RightDraftsSaveTheirSteps) { EXPECT_EQ(generate(2, 101), 21); }

TEST_F(BackingOff, ALargeBatchGetsNone) {
  EXPECT_EQ(generate(most_tokens_with_drafts + 1, 20), 20);
  EXPECT_EQ(drafter.requests, 0);
}

TEST_F(BackingOff, WrongDraftsStopAndRightOnesComeBack) {
  drafter.wrong_one_in = 1;
  for (int request = 0; request < 20; ++request) generate(1, 50);
  EXPECT_THAT(drafter.requests, testing::AllOf(testing::Gt(3), testing::Lt(40)));
  drafter.wrong_one_in = 0;
  EXPECT_LT(generate(1, 600), 200);
}

TEST_F(BackingOff, SequencesThatTheDrafterCannotRememberGetNone) {
  drafter.memory = 51;
  EXPECT_THAT(generate(1, 101), testing::AllOf(testing::Gt(55), testing::Lt(65)));
}

TEST(DraftPlan, TakesAnEighthOfWhatIsLeftOrSaysWhyNot) {
  const TestModel model = HandMadeModel(4, 2, {0, 0}).model();
  const TestTarget none;
  const RankPlan verifier(model.spec, nullptr, {}, {tensor_group, 0, 1}, none, {});
  const int64_t both = 2 * (verifier.weight_bytes() + verifier.activation_bytes());
  constexpr int64_t left = 8 << 20;
  const RankPlan draft = plan_draft({model.spec, nullptr}, verifier, both + left);
  EXPECT_NEAR(static_cast<double>(draft.cache_bytes()) / left, 1.0 / 8, 0.005);
  EXPECT_THAT([&] { plan_draft({model.spec, nullptr}, verifier, both); },
              throws_naming<InputError>("draft model", "does not fit"));
}

}  // namespace
}  // namespace infer_dist::engine
