#include <algorithm>
#include <cmath>
#include <set>

#include "tests/engine/hand_made_model.h"
#include "tests/support/errors.h"

namespace infer_dist::engine {
namespace {

void expect_as_own_forward_pass(const HandMadeModel& model, const std::vector<SequenceRequest>& requests,
                                const JobOutcome& outcome) {
  for (size_t id = 0; id < requests.size(); ++id) {
    SCOPED_TRACE(testing::Message() << "sequence " << id);
    const SequenceRequest& request = requests[id];
    std::vector<int32_t> tokens = request.prompt;
    size_t position = request.score_from.value_or(tokens.size());
    std::vector<ScoredToken> reported = outcome.sequences[id].prompt_scores;
    for (const ScoredToken& generated : outcome.sequences[id].tokens) {
      tokens.push_back(generated.token);
      reported.push_back(generated);
    }
    ASSERT_EQ(position + reported.size(), request.prompt.size() + request.max_tokens);
    const auto logprobs = model.logprobs(tokens);
    for (const ScoredToken& scored : reported) {
      const std::vector<double>& row = logprobs[position - 1];
      ASSERT_EQ(scored.token, tokens[position]);
      ASSERT_NEAR(scored.logprob, row[scored.token], 1e-3) << "position " << position;
      ASSERT_EQ(std::ssize(scored.top), *request.top_logprobs);
      for (const TokenLogprob& other : scored.top) ASSERT_NEAR(other.logprob, row.at(other.token), 1e-3);
      if (position++ >= request.prompt.size() && request.sampling.temperature == 0) {
        ASSERT_NEAR(scored.logprob, std::ranges::max(row), 1e-3);
      }
    }
  }
}

void expect_any_ranks_equal_one(const TestModel& model) {
  const auto requests = mixed_requests(model.spec.vocabulary);
  const JobOutcome one = run_requests(model, {}, requests);
  for (int ranks = 2; ranks <= model.spec.most_tensor_ranks(); ++ranks) {
    SCOPED_TRACE(testing::Message() << ranks << " ranks");
    RigSettings settings{.execution = ranks % 3 == 0 ? Execution::replay : Execution::exact, .ranks = ranks};
    settings.plan.steps_in_flight = 1 + ranks % 2;
    expect_same_outcome(run_requests(model, settings, requests), one);
  }
}

TEST(RanksEqualOne, NineHeadsOnThreeKvHeads) { expect_any_ranks_equal_one(fixture_model("llama")); }
TEST(RanksEqualOne, BiasesAndTiedEmbeddings) { expect_any_ranks_equal_one(fixture_model("llama_linear")); }
TEST(RanksEqualOne, TransposedAndJoinedTensors) { expect_any_ranks_equal_one(fixture_model("gpt2")); }

// Rows that different exchanges settle, in one step and in steps of their own.
TEST(RanksEqualOne, EveryFilter) {
  const TestModel model = fixture_model("llama");
  std::vector<SequenceRequest> requests;
  for (SamplingParams sampling : {SamplingParams{.temperature = 3, .top_k = 100},
                                  {.temperature = 3, .top_p = 0.6F, .top_k = 70},
                                  {.temperature = 2, .top_p = 0.9F},
                                  {.temperature = 4, .top_p = 0.5F, .min_p = 0.3F, .top_k = 20},
                                  {.temperature = 2, .min_p = 0.1F},
                                  {.temperature = 5, .top_k = 5}}) {
    const auto index = static_cast<int32_t>(requests.size());
    sampling.seed = index;
    requests.push_back({.prompt = random_prompt(4, model.spec.vocabulary, index),
                        .max_tokens = 8 + 2 * index,
                        .sampling = sampling,
                        .top_logprobs = 2});
  }
  const JobOutcome one = run_requests(model, {}, requests);
  expect_same_outcome(run_requests(model, {.execution = Execution::replay, .ranks = 3}, requests), one);
  expect_same_outcome(run_requests(model, {.plan = {.max_sequences = 1}, .ranks = 4}, requests), one);
}

// From four ranks on, the last has nothing but padding of the MLP.
TEST(RanksEqualOne, OneKvHeadAndTwoWindows) {
  expect_any_ranks_equal_one(HandMadeModel(5, 1, {6, 0}).model());
}

TEST(RanksEqualOne, MoreRanksThanHeadsAreRefused) {
  EXPECT_THAT([] { run_requests(fixture_model("gpt2"), {.ranks = 4}, {}); },
              throws_naming<InputError>("3 attention heads", "4 tensor-parallel ranks"));
}

// In float32, so that two ways to a result agree closely.
class EngineTest : public BackendTest {
 protected:
  static RigSettings usual() {
    return {.backend = GetParam(), .execution = GetParam().is_cpu() ? Execution::exact : Execution::eager};
  }
  JobOutcome run(const RigSettings& settings) const { return run_requests(model, settings, requests); }

  void use_fixture(const std::string& name) {
    model = fixture_model(name);
    requests = mixed_requests(model.spec.vocabulary);
  }

  HandMadeModel hand_made{4, 2, {0, 5, 16}};
  TestModel model = hand_made.model();
  std::vector<SequenceRequest> requests = mixed_requests(HandMadeModel::vocabulary);
};

TEST_P(EngineTest, LayersWithDifferentWindowsEqualAPlainForwardPass) {
  expect_as_own_forward_pass(hand_made, requests, run(usual()));
}

TEST_P(EngineTest, EachFusionOffEqualsAllOn) {
  for (const char* name : {"llama_linear", "gpt2"}) {
    use_fixture(name);
    const JobOutcome fused = run(usual());
    // The last round is without any.
    for (size_t off = 0; off <= all_fusions().size(); ++off) {
      SCOPED_TRACE(testing::Message() << name << " without fusion " << off);
      std::vector<Fusion> fusions;
      if (off < all_fusions().size()) {
        fusions.assign(all_fusions().begin(), all_fusions().end());
        fusions.erase(fusions.begin() + static_cast<int64_t>(off));
      }
      RigSettings settings = usual();
      settings.plan.fusions = fusions;
      expect_same_outcome(run(settings), fused);
    }
  }
}

TEST_P(EngineTest, PaddedEqualsExact) {
  // Only the CPU backend runs steps at their own sizes.
  const JobOutcome exact = run({});
  for (const Execution execution : {Execution::eager, Execution::replay})
    expect_same_outcome(run({.backend = GetParam(), .execution = execution}), exact);
}

TEST_P(EngineTest, ChunkedEqualsWhole) {
  RigSettings settings = usual();
  settings.plan = {.max_tokens = 256, .max_sequences = 16};
  const JobOutcome whole = run(settings);
  for (const int32_t chunk : {1, 7, 16}) {
    settings.plan.max_tokens = chunk;
    const JobOutcome chunked = run(settings);
    EXPECT_GT(chunked.steps, whole.steps);
    expect_same_outcome(chunked, whole);
  }
}

TEST_P(EngineTest, AnyNumberOfStepsInFlightAgree) {
  // A stop token is seen only after later steps have been planned for its sequence.
  const JobOutcome unstopped = run(usual());
  for (const int id : {1, 2, 4}) requests[id].stop_token_ids = {unstopped.sequences[id].tokens.at(2).token};
  const JobOutcome one = run(usual());
  EXPECT_EQ(one.sequences[2].finish, FinishReason::stop_token);
  EXPECT_LE(one.sequences[2].tokens.size(), 3);
  for (const int32_t steps : {2, 3}) {
    RigSettings settings = usual();
    settings.plan.steps_in_flight = steps;
    expect_same_outcome(run(settings), one);
  }
}

TEST_P(EngineTest, APoolBarelyLargerThanOneRequestGivesTheSameResults) {
  // Sequences that may stop early are expected to, so those that run on outgrow the forecast.
  requests.resize(3);
  for (SequenceRequest& request : requests) {
    request.prompt.resize(std::min<size_t>(request.prompt.size(), 4));
    request.max_tokens = 300;
    request.stop_token_ids = {HandMadeModel::vocabulary};
  }
  requests[1].score_from = 1;
  const JobOutcome roomy = run(usual());
  EXPECT_EQ(roomy.preemptions, 0);

  RigSettings settings = usual();
  settings.plan.pages = 20;
  settings.plan.steps_in_flight = 2;
  const JobOutcome tight = run(settings);
  EXPECT_GT(tight.preemptions, 0);
  expect_same_outcome(tight, roomy);
}

TEST_P(EngineTest, ScoresMoreTokensThanAStepHasLogitRowsTwice) {
  const SequenceRequest request{
      .prompt = random_prompt(300, HandMadeModel::vocabulary, 1), .top_logprobs = 2, .score_from = 1};
  requests = {request, request};
  RigSettings settings = usual();
  settings.plan.max_tokens = 640;
  const JobOutcome outcome = run(settings);
  EXPECT_GT(outcome.steps, 2) << "the tokens of both fit one step, but their logits should not";
  expect_as_own_forward_pass(hand_made, {request}, outcome);
  expect_same_outcome({{outcome.sequences[1]}}, {{outcome.sequences[0]}});
}

// Short prompts give steps with more logit rows than tokens.
TEST_P(EngineTest, AlternativesScoreAsTheyWouldAtTheEndOfTheirOwnPrompts) {
  for (const auto& [length, count] : {std::pair(2, 3), {2, 20}, {5, 12}, {70, 63}}) {
    const SequenceRequest together{.prompt = random_prompt(length, HandMadeModel::vocabulary, 1),
                                   .top_logprobs = 0,
                                   .score_from = length - 1,
                                   .alternatives = random_prompt(count, HandMadeModel::vocabulary, 2)};
    requests.assign(1 + count, {.prompt = together.prompt, .top_logprobs = 0, .score_from = length - 1});
    for (int32_t index = 0; index < count; ++index)
      requests[1 + index].prompt.back() = together.alternatives[index];
    JobOutcome apart{{{.finish = FinishReason::length}}};
    for (const SequenceUpdate& own : run(usual()).sequences)
      apart.sequences[0].prompt_scores.push_back(own.prompt_scores.at(0));
    requests = {together};
    for (const Execution execution : {usual().execution, Execution::replay})
      expect_same_outcome(run({.backend = GetParam(), .execution = execution}), apart);
  }
}

TEST_P(EngineTest, ASequenceMayFillTheContext) {
  RigSettings settings = usual();
  settings.plan.context_length = 48;
  settings.plan.pages = 3;
  requests = {{.prompt = random_prompt(47, HandMadeModel::vocabulary, 1), .max_tokens = 1, .top_logprobs = 0},
              {.prompt = {5}, .max_tokens = 47, .top_logprobs = max_top_logprobs}};
  expect_as_own_forward_pass(hand_made, requests, run(settings));
}

TEST_P(EngineTest, NonFiniteLogitsEndOnlyTheirSequence) {
  const JobOutcome clean = run(usual());
  std::set<int32_t> used;
  for (size_t id = 0; id < requests.size(); ++id) {
    used.insert(requests[id].prompt.begin(), requests[id].prompt.end());
    for (const ScoredToken& generated : clean.sequences[id].tokens) used.insert(generated.token);
  }
  int32_t poison = 0;
  while (used.contains(poison)) ++poison;
  hand_made.fill_embedding(poison, NAN);
  model = hand_made.model();

  // It goes first, so that others share its steps, and later ones inherit its pages.
  requests.insert(requests.begin(), {.prompt = std::vector<int32_t>(40, poison), .max_tokens = 9});
  RigSettings settings{.backend = GetParam(), .execution = Execution::replay};
  settings.plan.steps_in_flight = 2;
  JobOutcome outcome = run(settings);
  EXPECT_EQ(outcome.sequences[0].finish, FinishReason::non_finite_logits);
  EXPECT_TRUE(outcome.sequences[0].tokens.empty());
  outcome.sequences.erase(outcome.sequences.begin());
  expect_same_outcome(outcome, clean);
}

INFER_DIST_TEST_ON(EngineTest, engine_cases());

}  // namespace
}  // namespace infer_dist::engine
