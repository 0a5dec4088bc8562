#include "core/ops/candidates.h"
#include "dist/thread_group.h"
#include "tests/engine/engine_rig.h"
#include "tests/support/errors.h"
#include "tests/support/mock_communicator.h"
#include "tests/support/thread_ranks.h"

namespace infer_dist::engine {
namespace {

using ExecutorTest = BackendTest;

TEST_P(ExecutorTest, ReplayEqualsEagerBitForBit) {
  const TestModel model = fixture_model("llama");
  const auto requests = mixed_requests(model.spec.vocabulary);
  RigSettings settings{.backend = GetParam(), .execution = Execution::eager};
  settings.plan.steps_in_flight = 2;
  const JobOutcome eager = run_requests(model, settings, requests);
  settings.execution = Execution::replay;
  const JobOutcome replayed = run_requests(model, settings, requests);
  EXPECT_EQ(eager.replayed_steps, 0);
  EXPECT_EQ(replayed.replayed_steps, replayed.steps);
  expect_same_outcome(replayed, eager, 0);
}

TEST_P(ExecutorTest, EveryStepButALongPrefillIsReplayed) {
  const TestModel model = fixture_model("gpt2");
  // They leave one by one, so that every batch size occurs.
  std::vector<SequenceRequest> requests;
  for (int32_t id = 1; id <= 11; ++id)
    requests.push_back({random_prompt(50, model.spec.vocabulary, id), id + 1});
  const JobOutcome outcome = run_requests(
      model, {GetParam(), {.max_tokens = 576, .max_sequences = 11}, Execution::replay}, requests);
  EXPECT_EQ(outcome.steps, 12);
  EXPECT_EQ(outcome.replayed_steps, 11);
}

TEST_P(ExecutorTest, ForwardThenSamplingEqualsSubmit) {
  const TestModel model = fixture_model("llama");
  std::vector<SequenceRequest> requests = mixed_requests(model.spec.vocabulary);
  requests[1].sampling.top_p = 0.5F;
  requests[3].sampling.top_k = 100;
  const auto run = [&](Communicator& group, bool in_halves) {
    RigRank rank(model, {.backend = GetParam(), .execution = Execution::replay}, group);
    Executor& executor = rank.executor();
    Scheduler scheduler(executor.limits());
    SequenceId id = 0;
    for (const SequenceRequest& request : requests) scheduler.add(id++, request);

    JobOutcome outcome;
    while (std::optional<Step> step = scheduler.schedule()) {
      if (in_halves) step->logits_processing.reset();
      executor.submit(*step);
      if (in_halves) executor.process_logits({});
      std::ranges::move(scheduler.retire(executor.collect()), std::back_inserter(outcome.sequences));
    }
    EXPECT_TRUE(scheduler.idle());
    return outcome;
  };
  for (int ranks = 1; ranks <= (GetParam().is_cpu() ? 2 : 1); ++ranks) {
    on_thread_ranks(ranks, [&](Communicator& group) {
      const JobOutcome in_halves = run(group, true);
      expect_same_outcome(in_halves, run(group, false), 0);
    });
  }
}

INFER_DIST_TEST_ON(ExecutorTest, engine_cases({DType::bfloat16}));

TEST(Executor, OnlyTheLastStageSamplesWhenSamplingIsHeldBack) {
  const TestModel model = fixture_model("llama");
  const SequenceRequest request{{3}, 1, {.temperature = 2, .seed = 5}, {}, 0};
  const ScoredToken expected = run_requests(model, {}, {request}).sequences[0].tokens.at(0);
  on_thread_ranks(3, [&](dist::HostGroup& pipeline) {
    const auto alone = dist::make_thread_group(1);
    RigRank rank(model, {.execution = Execution::replay}, *alone[0], &pipeline);
    const StepRow row{.top_logprobs = 0, .sampling = request.sampling};
    rank.executor().submit({{{.token_count = 1, .page_count = 1}}, {3}, {row}, {0}, std::nullopt});
    rank.executor().process_logits({});
    const std::span<const RowResult> results = rank.executor().collect();
    ASSERT_EQ(results.size(), pipeline.rank() == 2 ? 1 : 0);
    if (results.empty()) return;
    EXPECT_EQ(results[0].chosen.token, expected.token);
    EXPECT_NEAR(results[0].chosen.logprob, expected.logprob, 5e-4);
  });
}

TEST(Executor, MakesOnlyTheExchangesThatAStepsRowsNeed) {
  const TestModel model = fixture_model("llama");
  on_thread_ranks(2, [&](Communicator& real) {
    testing::NiceMock<MockCommunicator> group(real);
    RigRank rank(model, {}, group);
    for (const auto& [sampling, small, whole] :
         {std::tuple(SamplingParams{.temperature = 0, .top_p = 0.5F, .top_k = 99}, 1, 0),
          {{.min_p = 0.1F, .top_k = most_listed_tokens}, 1, 0},
          {{.top_p = 0.5F}, 2, 0},
          {{.top_k = most_listed_tokens + 1}, 1, 1}}) {
      using testing::_;
      EXPECT_CALL(group, all_gather(_, _, _, DType::uint8)).Times(small);
      EXPECT_CALL(group, all_gather(_, _, _, DType::float32)).Times(whole);
      rank.executor().submit(
          {{{.token_count = 1, .page_count = 1}}, {3}, {{.top_logprobs = 20, .sampling = sampling}}, {0}});
      rank.executor().collect();
      testing::Mock::VerifyAndClearExpectations(&group);
    }
  });
}

TEST(Executor, RefusesCallsOutOfTurnAndStepsOutOfBounds) {
  const auto group = dist::make_thread_group(1);
  RigRank rank(fixture_model("gpt2"), {}, *group[0]);
  Executor& executor = rank.executor();
  const Step step{{{.token_count = 1, .page_count = 1}}, {3}, {StepRow{}}, {0}};
  Step too_long = step;
  too_long.token_ids.resize(executor.limits().max_tokens + 1);

  EXPECT_THAT([&] { executor.collect(); }, throws_naming("no step to collect"));
  EXPECT_THAT([&] { executor.process_logits({}); }, throws_naming("without its forward pass"));
  EXPECT_THAT([&] { executor.submit({}); }, throws_naming("empty"));
  EXPECT_THAT([&] { executor.submit(too_long); }, throws_naming("exceeds"));
  Step held = step;
  held.logits_processing.reset();
  executor.submit(held);
  EXPECT_THAT([&] { executor.process_logits({.rows = {{}, {}}}); },
              throws_naming("has 2 rows, and its step 1"));
  EXPECT_THAT([&] { executor.submit(step); }, throws_naming("out of turn"));
  executor.process_logits({});
  EXPECT_THAT([&] { executor.submit(step); }, throws_naming("out of turn"));
  EXPECT_EQ(executor.collect().size(), 1);
}

TEST(StepBytes, OneThatIsCutShortIsAnError) {
  const std::string bytes = serialize({{{.slot = 2}}, {7, 8}, {}, {5}});
  EXPECT_THAT(deserialize_step(bytes).token_ids, testing::ElementsAre(7, 8));
  for (size_t length = 0; length < bytes.size(); ++length)
    EXPECT_THAT([&] { deserialize_step(bytes.substr(0, length)); }, throws_naming("incomplete"));
}

}  // namespace
}  // namespace infer_dist::engine
