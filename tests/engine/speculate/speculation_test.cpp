#include <algorithm>
#include <cmath>
#include <numeric>

#include "tests/engine/hand_made_model.h"
#include "tests/support/statistics.h"

namespace infer_dist::engine {
namespace {

// With the same weights, a model with windows agrees with one without only now and then.
class Speculating : public BackendTest {
 protected:
  static RigSettings plain() {
    RigSettings settings{.backend = GetParam(), .execution = Execution::replay};
    settings.plan.steps_in_flight = 2;
    return settings;
  }

  static RigSettings drafting_with(const TestModel* draft_model) {
    RigSettings settings = plain();
    settings.most_drafts = 3;
    settings.draft_model = draft_model;
    return settings;
  }

  HandMadeModel hand_made{4, 2, {0, 0}};
  TestModel model = hand_made.model();
  TestModel similar = HandMadeModel(4, 2, {0, 5}).model();
};

TEST_P(Speculating, ChangesNoResultOnAnyLayout) {
  std::vector<SequenceRequest> requests = mixed_requests(HandMadeModel::vocabulary);
  for (SequenceRequest& request : requests) request.max_tokens *= 3;
  const JobOutcome expected = run_requests(model, plain(), requests);
  for (const dist::Layout& layout : {dist::Layout{1, 1, 1}, {3, 1, 1}, {1, 2, 1}, {2, 2, 2}}) {
    if (layout.ranks() > 1 && !GetParam().is_cpu()) continue;
    for (RigSettings settings : {drafting_with(nullptr), drafting_with(&similar)}) {
      SCOPED_TRACE(flags_of(layout));
      settings.ranks = layout.tensor;
      settings.stages = layout.stages;
      settings.replicas = layout.replicas;
      const JobOutcome outcome = run_requests(model, settings, requests);
      expect_same_outcome(outcome, expected);
      if (layout.replicas > 1) continue;  // the first may have had none
      EXPECT_GT(outcome.drafts.accepted, 0);
      EXPECT_GT(outcome.drafts.drafted, outcome.drafts.accepted);
    }
  }
}

TEST_P(Speculating, AnEqualModelDrawsTheSameTokensInFewerStepsThatAreReplayed) {
  const SequenceRequest request{{3, 4, 5}, 41, {.temperature = 2, .top_p = 0.95F, .seed = 9}};
  const JobOutcome outcome = run_requests(model, drafting_with(&model), {request});
  EXPECT_EQ(outcome.drafts.accepted, 30);
  EXPECT_EQ(outcome.steps, 11);
  EXPECT_EQ(outcome.replayed_steps, 11);
}

TEST_P(Speculating, ADraftModelMayHaveOtherSizes) {
  const TestModel other = fixture_model("mistral");
  ASSERT_NE(other.spec.vocabulary, model.spec.vocabulary);
  for (const auto& [verifier, draft] :
       {std::pair<const TestModel*, const TestModel*>(&model, &other), {&other, &model}}) {
    const std::vector<SequenceRequest> requests = mixed_requests(verifier->spec.vocabulary);
    const JobOutcome outcome = run_requests(*verifier, drafting_with(draft), requests);
    EXPECT_GT(outcome.drafts.drafted, 0);
    expect_same_outcome(outcome, run_requests(*verifier, plain(), requests));
  }
}

// Each token is one of the two likeliest, so an output is a number of that many bits.
struct Outputs {
  static constexpr int32_t length = 4;
  static constexpr double temperature = 1.5;

  // `tokens` begin with a prompt, and so do the outputs.
  void enumerate(const HandMadeModel& model, const std::vector<int32_t>& prompt) {
    tokens = {prompt};
    chances = {1};
    for (int32_t step = 0; step < length; ++step) {
      Outputs longer;
      for (size_t index = 0; index < tokens.size(); ++index) {
        const std::vector<double> logits = model.logits(tokens[index]).back();
        std::vector<int32_t> ranked(logits.size());
        std::iota(ranked.begin(), ranked.end(), 0);
        std::ranges::partial_sort(ranked, ranked.begin() + 2, {},
                                  [&](int32_t token) { return -logits[token]; });
        for (const int place : {0, 1}) {
          longer.tokens.emplace_back(tokens[index]).push_back(ranked[place]);
          const double odds_against =
              std::exp((logits[ranked[1 - place]] - logits[ranked[place]]) / temperature);
          longer.chances.push_back(chances[index] / (1 + odds_against));
        }
      }
      *this = std::move(longer);
    }
  }

  std::vector<std::vector<int32_t>> tokens;
  std::vector<double> chances;
};

TEST_P(Speculating, OutputsFollowTheModelsOwnDistribution) {
  const std::vector<int32_t> prompt = {9, 8, 7, 6, 5};
  Outputs exact;
  exact.enumerate(hand_made, prompt);
  std::vector<SequenceRequest> requests(
      1200, {prompt, Outputs::length, {.temperature = Outputs::temperature, .top_k = 2}});
  for (size_t id = 0; id < requests.size(); ++id) requests[id].sampling.seed = id;
  const auto fits = [&](const JobOutcome& outcome) {
    std::vector<double> counts(exact.chances.size() + 1);  // the last for all others
    for (const SequenceUpdate& sequence : outcome.sequences) {
      std::vector<int32_t> tokens = prompt;
      for (const ScoredToken& token : sequence.tokens) tokens.push_back(token.token);
      ++counts[std::ranges::find(exact.tokens, tokens) - exact.tokens.begin()];
    }
    return counts.back() == 0 && fit_weights(counts, exact.chances);
  };
  const JobOutcome outcome = run_requests(model, drafting_with(&similar), requests);
  EXPECT_GT(outcome.drafts.accepted, 300);
  EXPECT_GT(outcome.drafts.drafted - outcome.drafts.accepted, 300);
  EXPECT_TRUE(fits(outcome));
  requests.resize(200);
  EXPECT_FALSE(fits(run_requests(similar, plain(), requests)));
}

INFER_DIST_TEST_ON(Speculating, engine_cases());

}  // namespace
}  // namespace infer_dist::engine
