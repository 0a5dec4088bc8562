#include <cmath>

#include "tests/engine/hand_made_model.h"

namespace infer_dist::engine {
namespace {

// Three cache groups, with windows that end inside the shared pages.
class PrefixEngineTest : public BackendTest {
 protected:
  // Prompts that leave a common text on both sides of page bounds, each sampled twice.
  PrefixEngineTest() {
    for (const int32_t shared : {90, 15, 16, 17, 48, 81}) {
      SequenceRequest request{.prompt = random_prompt(shared, poison, 1), .max_tokens = 5, .top_logprobs = 2};
      std::ranges::copy(random_prompt(shared % 7, poison, shared), std::back_inserter(request.prompt));
      if (shared == 81) request.score_from = 50;
      for (const float temperature : {0.F, 1.5F}) {
        request.sampling = {.temperature = temperature, .seed = requests.size()};
        requests.push_back(request);
      }
    }
  }

  static RigSettings usual() {
    RigSettings settings{.backend = GetParam(), .execution = Execution::replay};
    settings.plan.steps_in_flight = 2;
    return settings;
  }

  JobOutcome run_without_cache() const {
    RigSettings settings = usual();
    settings.plan.prefix_caching = false;
    JobOutcome outcome = run_requests(hand_made.model(), settings, requests);
    EXPECT_EQ(outcome.cached_tokens(), 0);
    return outcome;
  }

  static constexpr int32_t poison = HandMadeModel::vocabulary - 1;
  HandMadeModel hand_made{4, 2, {0, 5, 32}};
  std::vector<SequenceRequest> requests;
};

TEST_P(PrefixEngineTest, CacheOnEqualsCacheOff) {
  const JobOutcome off = run_without_cache();
  for (const int ranks : {1, 3}) {
    if (ranks > 1 && !GetParam().is_cpu()) continue;
    RigSettings settings = usual();
    settings.ranks = ranks;
    const JobOutcome on = run_requests(hand_made.model(), settings, requests);
    // The prompts have 96, 16, 18, 20, 54 and 85 tokens.
    EXPECT_EQ(on.cached_tokens(), 80 + 2 * (0 + 16 + 16 + 48 + 48));
    expect_same_outcome(on, off);
  }
}

TEST_P(PrefixEngineTest, APoolBarelyLargerThanOneRequestGivesTheSameResults) {
  RigSettings settings = usual();
  settings.plan.pages = 7;
  const JobOutcome tight = run_requests(hand_made.model(), settings, requests);
  EXPECT_GT(tight.cached_tokens(), 80);
  expect_same_outcome(tight, run_without_cache());
}

TEST_P(PrefixEngineTest, ManyLongHitsOfOneTokenEachFitTheSmallestBuckets) {
  requests.assign(9, {.prompt = random_prompt(497, poison, 2), .max_tokens = 2, .top_logprobs = 0});
  const JobOutcome on = run_requests(hand_made.model(), usual(), requests);
  EXPECT_EQ(on.cached_tokens(), 8 * 496);
  expect_same_outcome(on, {std::vector(9, on.sequences[0])});
}

TEST_P(PrefixEngineTest, ANonFiniteTokenAfterASharedPrefixEndsOnlyItsSequences) {
  hand_made.fill_embedding(poison, NAN);
  // No sampled token is ever fed back, since it might be the poison.
  for (SequenceRequest& request : requests) request.max_tokens = 1;
  const JobOutcome clean = run_without_cache();

  // One computes the prefix, and one takes it from the cache.
  SequenceRequest poisoned{random_prompt(50, poison, 1), 4};
  poisoned.prompt.push_back(poison);
  requests.insert(requests.begin(), 2, poisoned);
  JobOutcome outcome = run_requests(hand_made.model(), usual(), requests);
  for (int i = 0; i < 2; ++i) {
    EXPECT_EQ(outcome.sequences[0].finish, FinishReason::non_finite_logits);
    outcome.sequences.erase(outcome.sequences.begin());
  }
  expect_same_outcome(outcome, clean);
}

INFER_DIST_TEST_ON(PrefixEngineTest, engine_cases());

}  // namespace
}  // namespace infer_dist::engine
