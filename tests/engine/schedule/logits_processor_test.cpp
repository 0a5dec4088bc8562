#include "engine/schedule/logits_processor.h"

#include <algorithm>
#include <cmath>

#include "tests/engine/hand_made_model.h"
#include "tests/support/errors.h"

namespace infer_dist::engine {
namespace {

constexpr int32_t model_vocabulary = HandMadeModel::vocabulary;
constexpr int32_t chain_stop = 1;

// The grammar "N": a token's remainder by 5 is its predecessor's quotient's, and after N tokens comes the
// stop. With a `!` behind, nothing comes instead.
bool chain_allows(std::string_view grammar, std::span<const int32_t> output, int32_t token) {
  if (std::ssize(output) >= grammar[0] - '0') return token == chain_stop && grammar.back() != '!';
  return token != chain_stop && token % 5 == (output.empty() ? 0 : output.back() / 5 % 5);
}

class ChainCompiler final : public ConstraintCompiler {
 public:
  std::unique_ptr<TokenConstraint> start(std::string_view grammar,
                                         std::span<const int32_t> /*stop_tokens*/) override {
    return std::make_unique<Chain>(grammar);
  }

 private:
  class Chain final : public TokenConstraint {
   public:
    explicit Chain(std::string_view grammar) : grammar_(grammar) {}

    std::shared_ptr<const TokenMask> allowed() override {
      TokenMask mask(ceil_div(model_vocabulary, 32));
      for (int32_t token = 0; token < model_vocabulary; ++token)
        mask[token / 32] |= static_cast<uint32_t>(chain_allows(grammar_, output_, token)) << token % 32;
      return std::make_shared<const TokenMask>(mask);
    }

    bool advance(int32_t token) override {
      const bool allows = chain_allows(grammar_, output_, token);
      output_.push_back(token);
      return allows;
    }

    std::unique_ptr<TokenConstraint> fork() const override { return std::make_unique<Chain>(*this); }

   private:
    std::string grammar_;
    std::vector<int32_t> output_;
  };
};

// Each kind of logits processing alone, then together, between plain requests. Some report no
// log-probabilities.
std::vector<SequenceRequest> processed_requests(float temperature) {
  std::vector<SequenceRequest> requests = mixed_requests(model_vocabulary);
  for (SequenceRequest& request : requests) {
    request.max_tokens += request.max_tokens > 0 ? 10 : 0;
    request.sampling.temperature = temperature;
  }
  for (const int index : {2, 8}) requests[index].sampling.repetition_penalty = 0.4F;
  requests[0].sampling.repetition_penalty = 3;
  for (const int index : {3, 8}) requests[index].sampling.presence_penalty = -4;
  for (const int index : {3, 4}) requests[index].sampling.frequency_penalty = 2;
  for (const int index : {4, 5, 6, 8})
    requests[index].logit_bias = {{model_vocabulary - 1, 12}, {chain_stop, 100}};
  for (const int index : {6, 7, 8}) requests[index].stop_token_ids = {chain_stop};
  requests[6].min_tokens = 4;
  requests[8].min_tokens = 9;
  for (const int index : {7, 8}) requests[index].grammar = std::make_shared<const std::string>("7");
  for (const int index : {4, 7}) requests[index].top_logprobs.reset();
  requests[2].sampling.top_p = requests[7].sampling.top_p = 0.8F;
  requests[8].sampling.top_k = 100;
  TokenMask few(ceil_div(model_vocabulary, 32));
  for (const int32_t token : {2, 3, 40}) allow_token(few, token);
  requests[1].allowed_tokens = std::make_shared<const TokenMask>(few);
  requests[1].banned_sequences = std::make_shared<const TokenSequences>(
      TokenSequences{{2, 2}, {3, 3}, {40, 40}, {2, 3, 2}, {3, 40, 3}, {40, 2, 40}});
  TokenMask odd(ceil_div(model_vocabulary, 32), 0xaaaaaaaa);
  requests[7].allowed_tokens = std::make_shared<const TokenMask>(odd);
  return requests;
}

bool completes_a_ban(const TokenSequences& bans, std::span<const int32_t> output, int32_t token) {
  std::vector<int32_t> longer(output.begin(), output.end());
  longer.push_back(token);
  return std::ranges::any_of(bans,
                             [&](const auto& ban) { return !std::ranges::search(longer, ban).empty(); });
}

// Those that a request's own settings leave, worked out from all of its tokens.
int32_t likeliest_processed(std::vector<double> logits, const SequenceRequest& request,
                            std::span<const int32_t> output) {
  for (const TokenBias& entry : request.logit_bias) logits[entry.token] += entry.bias;
  for (int32_t token = 0; token < model_vocabulary; ++token) {
    double& logit = logits[token];
    const auto times = static_cast<double>(std::ranges::count(output, token));
    if (times > 0 || std::ranges::count(request.prompt, token) > 0)
      logit *= std::pow(request.sampling.repetition_penalty, logit < 0 ? 1 : -1);
    logit -=
        request.sampling.frequency_penalty * times + request.sampling.presence_penalty * std::min(times, 1.0);
    if (token == chain_stop && std::ssize(output) < request.min_tokens) logit = -1e9;
    if (request.grammar && !chain_allows(*request.grammar, output, token)) logit = -INFINITY;
    if (request.allowed_tokens && !allows_token(*request.allowed_tokens, token)) logit = -INFINITY;
    if (request.banned_sequences && completes_a_ban(*request.banned_sequences, output, token))
      logit = -INFINITY;
  }
  return static_cast<int32_t>(std::ranges::max_element(logits) - logits.begin());
}

class LogitsProcessingTest : public BackendTest {
 protected:
  RigSettings rig(Execution execution = Execution::replay, int32_t steps_in_flight = 2) {
    RigSettings settings{.backend = GetParam(), .execution = execution, .compiler = &compiler};
    settings.plan.steps_in_flight = steps_in_flight;
    return settings;
  }

  ChainCompiler compiler;
  HandMadeModel hand_made{4, 2, {0, 0}};
  TestModel model = hand_made.model();
};

TEST_P(LogitsProcessingTest, GreedyTokensFollowTheSettingsAndLogprobsTheModel) {
  const std::vector<SequenceRequest> requests = processed_requests(0);
  const JobOutcome outcome = run_requests(model, rig(), requests);
  for (size_t id = 0; id < 10; ++id) {
    const SequenceRequest& request = requests[id];
    std::vector<int32_t> tokens = request.prompt;
    for (const ScoredToken& generated : outcome.sequences[id].tokens) tokens.push_back(generated.token);
    const auto logits = hand_made.logits(tokens);
    const auto logprobs = hand_made.logprobs(tokens);
    size_t position = request.prompt.size();
    bool changed = false;
    for (const ScoredToken& generated : outcome.sequences[id].tokens) {
      SCOPED_TRACE(testing::Message() << "sequence " << id << ", position " << position);
      const auto output = std::span(tokens).first(position).subspan(request.prompt.size());
      ASSERT_EQ(generated.token, likeliest_processed(logits[position - 1], request, output));
      const std::vector<double>& own = logprobs[position++ - 1];
      changed = changed || own[generated.token] < std::ranges::max(own);
      ASSERT_NEAR(generated.logprob, request.top_logprobs ? own[generated.token] : 0, 1e-3);
      ASSERT_TRUE(generated.top.empty() || std::abs(generated.top[0].logprob - std::ranges::max(own)) < 1e-3);
    }
    EXPECT_EQ(changed, LogitsProcessor::is_needed(request)) << "sequence " << id;
  }
  EXPECT_EQ(outcome.sequences[6].tokens.size(), 5);
  EXPECT_EQ(outcome.sequences[8].tokens.size(), 8);
  EXPECT_EQ(outcome.sequences[8].finish, FinishReason::stop_token);
}

TEST_P(LogitsProcessingTest, LateEqualsEarlyOnAnyLayout) {
  const std::vector<SequenceRequest> requests = processed_requests(1.5F);
  const JobOutcome early = run_requests(model, rig(Execution::eager, 1), requests);
  for (const int32_t steps : {2, 3})
    expect_same_outcome(run_requests(model, rig(Execution::replay, steps), requests), early);
  if (!GetParam().is_cpu()) return;
  for (const dist::Layout& layout : {dist::Layout{2, 1, 1}, {3, 1, 1}, {1, 2, 1}, {1, 1, 2}, {2, 2, 2}}) {
    for (RigSettings settings : {rig(), rig(Execution::exact, 1)}) {
      SCOPED_TRACE(flags_of(layout));
      settings.ranks = layout.tensor;
      settings.stages = layout.stages;
      settings.replicas = layout.replicas;
      expect_same_outcome(run_requests(model, settings, requests), early);
    }
  }
}

TEST_P(LogitsProcessingTest, DraftsAreProcessedAsTheTokensThatTheyStandFor) {
  const std::vector<SequenceRequest> requests = processed_requests(1.5F);
  const JobOutcome expected = run_requests(model, rig(), requests);
  const TestModel similar = HandMadeModel(4, 2, {0, 5}).model();
  for (const TestModel* draft_model : std::vector<const TestModel*>{nullptr, &similar, &model}) {
    RigSettings settings = rig();
    settings.most_drafts = 4;
    settings.draft_model = draft_model;
    if (GetParam().is_cpu()) (draft_model == &model ? settings.stages : settings.ranks) = 2;
    const JobOutcome outcome = run_requests(model, settings, requests);
    expect_same_outcome(outcome, expected);
    EXPECT_GT(outcome.drafts.accepted, 0);
    // A model is processed alike when it drafts.
    EXPECT_EQ(outcome.drafts.accepted == outcome.drafts.drafted, draft_model == &model);
  }
}

TEST_P(LogitsProcessingTest, AResumedSequenceGoesOnAsItWould) {
  std::vector<SequenceRequest> requests = processed_requests(1.5F);
  requests.pop_back();
  JobOutcome whole = run_requests(model, rig(), requests);
  for (size_t id = 0; id < requests.size(); ++id) {
    std::vector<ScoredToken>& tokens = whole.sequences[id].tokens;
    requests[id].output_from = requests[id].prompt.size();
    for (const ScoredToken& earlier : std::span(tokens).first(3))
      requests[id].prompt.push_back(earlier.token);
    requests[id].max_tokens -= 3;
    requests[id].score_from.reset();
    tokens.erase(tokens.begin(), tokens.begin() + 3);
    whole.sequences[id].prompt_scores.clear();
  }
  expect_same_outcome(run_requests(model, rig(), requests), whole);
}

TEST_P(LogitsProcessingTest, PreemptionChangesNothing) {
  std::vector<SequenceRequest> requests(
      3, {.prompt = {5, 6}, .max_tokens = 200, .stop_token_ids = {model_vocabulary}});
  for (size_t id = 0; id < requests.size(); ++id)
    requests[id].sampling = {.seed = id, .frequency_penalty = 1};
  RigSettings tight = rig();
  tight.plan.pages = 20;
  const JobOutcome outcome = run_requests(model, tight, requests);
  EXPECT_GT(outcome.preemptions, 0);
  expect_same_outcome(outcome, run_requests(model, rig(), requests));
}

TEST_P(LogitsProcessingTest, AGrammarWithoutAWayOnEndsOnlyItsSequence) {
  std::vector<SequenceRequest> requests = processed_requests(1);
  requests[7].grammar = std::make_shared<const std::string>("3!");
  const JobOutcome outcome = run_requests(model, rig(), requests);
  EXPECT_EQ(outcome.sequences[7].finish, FinishReason::no_token_allowed);
  EXPECT_EQ(outcome.sequences[7].tokens.size(), 3);
  EXPECT_EQ(outcome.sequences[8].finish, FinishReason::stop_token);
}

TEST_P(LogitsProcessingTest, BansThatLeaveNoTokenEndTheSequence) {
  TokenMask one(ceil_div(model_vocabulary, 32));
  allow_token(one, 9);
  const JobOutcome outcome =
      run_requests(model, rig(),
                   {{.prompt = {9, 9},
                     .max_tokens = 5,
                     .allowed_tokens = std::make_shared<const TokenMask>(one),
                     .banned_sequences = std::make_shared<const TokenSequences>(TokenSequences{{9, 9, 9}})}});
  EXPECT_EQ(outcome.sequences[0].finish, FinishReason::no_token_allowed);
  EXPECT_EQ(outcome.sequences[0].tokens.size(), 2);
}

TEST_P(LogitsProcessingTest, ScoredTokensAreRankedOnAnyLayout) {
  const SequenceRequest request{.prompt = random_prompt(40, model_vocabulary, 3),
                                .top_logprobs = 0,
                                .score_from = 1,
                                .rank_scores = true};
  const auto logits = hand_made.logits(request.prompt);
  std::vector<RigSettings> layouts = {rig()};
  if (GetParam().is_cpu()) layouts.push_back({.backend = GetParam(), .ranks = 2, .stages = 2, .replicas = 2});
  for (const RigSettings& settings : layouts) {
    for (const SequenceUpdate& sequence : run_requests(model, settings, std::vector(3, request)).sequences) {
      ASSERT_EQ(sequence.prompt_scores.size(), 39);
      for (size_t position = 0; position < 39; ++position) {
        const double own = logits[position][request.prompt[position + 1]];
        const auto count_from = [&](double least) {
          return std::ranges::count_if(logits[position], [&](double logit) { return logit >= least; });
        };
        EXPECT_GE(sequence.prompt_scores[position].rank, count_from(own + 1e-3) + 1);
        EXPECT_LE(sequence.prompt_scores[position].rank, count_from(own - 1e-3));
      }
    }
  }
}

INFER_DIST_TEST_ON(LogitsProcessingTest, engine_cases());

EngineLimits logits_processing_limits() {
  return {.vocabulary_size = 5000,
          .context_length = 4096,
          .max_tokens = 8192,
          .max_sequences = 4,
          .max_logit_rows = 4,
          .page_size = 16,
          .pages = 1024,
          .steps_in_flight = 2};
}

TEST(LogitsProcessing, SequencesWaitWhileAStepHasNoRoomForTheirEdits) {
  SequenceRequest request{
      .prompt = std::vector<int32_t>(2000), .max_tokens = 3, .sampling = {.repetition_penalty = 2}};
  std::ranges::generate(request.prompt, [token = 0]() mutable { return token++; });
  Scheduler scheduler(logits_processing_limits());
  for (SequenceId id = 0; id < 4; ++id) scheduler.add(id, request);
  int64_t most_edits = 0;
  while (const std::optional<Step> step = scheduler.schedule()) {
    most_edits = std::max(most_edits, std::ssize(step->logits_processing.value().edits));
    scheduler.retire(std::vector<RowResult>(step->rows.size()));
  }
  EXPECT_TRUE(scheduler.idle());
  EXPECT_EQ(most_edits, 4000);
}

TEST(LogitsProcessing, OnlyWhatFollowsTheTokensHoldsSamplingBack) {
  for (const bool follows : {false, true}) {
    Scheduler scheduler(logits_processing_limits());
    scheduler.add(0, {.prompt = {1},
                      .max_tokens = 3,
                      .sampling = {.presence_penalty = follows ? 1.F : 0},
                      .logit_bias = {{2, 1}}});
    EXPECT_TRUE(scheduler.schedule().value().logits_processing);
    EXPECT_EQ(scheduler.schedule().value().logits_processing.has_value(), !follows);
    scheduler.retire(std::vector<RowResult>(1));
    EXPECT_EQ(scheduler.logits_processing().value().edits.size(), follows ? 2 : 1);
  }
}

TEST(LogitsProcessing, EqualMasksAreUploadedOnce) {
  Scheduler scheduler(logits_processing_limits());
  const int32_t words = logits_processing_limits().mask_words();
  for (SequenceId id = 0; id < 4; ++id)
    scheduler.add(id, {.prompt = {1},
                       .max_tokens = 1,
                       .allowed_tokens = std::make_shared<const TokenMask>(words, 1 + id % 2)});
  EXPECT_EQ(scheduler.schedule().value().logits_processing.value().masks.size(), 2 * words);
}

TEST(LogitsProcessing, RequestsThatWouldHarmTheDeviceAreRefused) {
  const auto grammar = std::make_shared<const std::string>("1");
  const std::vector<std::pair<SequenceRequest, std::string>> refused = {
      {{.logit_bias = {{5000, 1}}}, "vocabulary"},
      {{.stop_token_ids = {5000}, .min_tokens = 1}, "vocabulary"},
      {{.sampling = {.repetition_penalty = 0}}, "sampling"},
      {{.output_from = 2}, "outside its tokens"},
      {{.allowed_tokens = std::make_shared<const TokenMask>(1)}, "another size"},
      {{.banned_sequences = std::make_shared<const TokenSequences>(1, std::vector{1, 5000})},
       "banned sequence"},
      {{.grammar = grammar}, "no stop token"},
      {{.stop_token_ids = {1}, .grammar = grammar}, "no compiler"}};
  Scheduler scheduler(logits_processing_limits());
  for (auto bad : refused) {
    bad.first.prompt = {1};
    bad.first.max_tokens = 1;
    EXPECT_THAT([&] { scheduler.add(0, bad.first); }, throws_naming(bad.second));
  }
}

}  // namespace
}  // namespace infer_dist::engine
