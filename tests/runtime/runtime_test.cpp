#include "runtime/runtime.h"

#include "dist/agreement.h"
#include "tests/runtime/tiny_runtime.h"
#include "tests/support/errors.h"

// A Runtime of one rank, without MPI. communicator_test.cpp has several ranks.

namespace infer_dist::runtime {
namespace {

TEST(Runtime, PollReturnsTheTokensOfWhatWasSubmitted) {
  Runtime runtime(tiny_config());
  runtime.load();
  EXPECT_EQ(runtime.limits().context_length, 512);
  runtime.submit(5, greedy_case(0).request);
  runtime.submit(9, greedy_case(1).request);
  EXPECT_EQ(poll_until_idle(runtime), (TokensById{{5, greedy_case(0).tokens}, {9, greedy_case(1).tokens}}));
  // The two ran in one batch.
  EXPECT_EQ(runtime.shut_down().steps, std::ssize(greedy_case(0).tokens));
}

TEST(Runtime, ACancelledSequenceIsNotReportedAgainAndFreesItsPages) {
  Runtime runtime(tiny_config());
  runtime.load();
  runtime.submit(1, {.prompt = {1, 2}, .max_tokens = 500});
  ASSERT_EQ(runtime.poll().at(0).id, 1);
  EXPECT_GT(runtime.held_pages(), 0);
  runtime.submit(2, greedy_case(1).request);
  runtime.cancel(1);
  EXPECT_EQ(poll_until_idle(runtime), (TokensById{{2, greedy_case(1).tokens}}));
  EXPECT_EQ(runtime.held_pages(), 0);
}

TEST(Runtime, ASecondOneFollowsTheFirstInOneProcess) {
  for (const int32_t context : {64, 32}) {
    RuntimeConfig config = tiny_config();
    config.model.max_model_len = context;
    Runtime runtime(config);
    runtime.load();
    EXPECT_EQ(runtime.limits().context_length, context);
    runtime.submit(0, greedy_case(0).request);
    EXPECT_EQ(poll_until_idle(runtime).at(0), greedy_case(0).tokens);
    runtime.submit(1, greedy_case(1).request);  // left unfinished, for the destructor
  }
}

TEST(Runtime, KnowsTheTokenizerAndTheDefaultsBeforeItIsLoaded) {
  RuntimeConfig config = tiny_config();
  config.requests.defaults.max_tokens = 7;
  const Runtime runtime(config);
  EXPECT_EQ(runtime.context().model_name, "tiny-llama");
  EXPECT_NE(runtime.context().tokenizer, nullptr);
  EXPECT_EQ(runtime.context().defaults.max_tokens, 7);
}

TEST(Runtime, RefusesAWrongConfig) {
  const auto expect_refusal = [](const RuntimeConfig& config, const char* cause) {
    EXPECT_THAT([&] { const Runtime runtime(config); }, throws_naming<dist::SharedFailure>(cause));
  };
  expect_refusal({}, "--model is required");
  expect_refusal({.model = {.name = "./nowhere"}}, "nowhere");
  expect_refusal(tiny_config({.tensor = 0}), "--tensor-parallel-size is 0, but must be from 1");
  expect_refusal(tiny_config({.stages = 2}), "the job has 1 rank");
  EXPECT_THAT([] { const Runtime runtime(tiny_config(), dist::MpiHandle{}); },
              throws_naming<InputError>("MPI is not running"));
}

TEST(Runtime, AClientMayRefuseThePlan) {
  Runtime runtime(tiny_config());
  const auto refuse = [](const engine::EngineLimits& limits) {
    throw InputError("only {}", limits.context_length);
  };
  EXPECT_THAT([&] { runtime.load(refuse); }, throws_naming<dist::SharedFailure>("only 512"));
  EXPECT_THAT([&] { runtime.poll(); }, throws_naming("not running"));
}

TEST(Runtime, CallsOutOfOrderAreErrors) {
  Runtime runtime(tiny_config());
  EXPECT_THAT([&] { runtime.submit(0, greedy_case(0).request); }, throws_naming("not running"));
  runtime.load();
  EXPECT_THAT([&] { runtime.load(); }, throws_naming("only once"));
  EXPECT_THAT([&] { runtime.follow(); }, throws_naming("cannot follow"));
  runtime.shut_down();
  EXPECT_THAT([&] { runtime.poll(); }, throws_naming("not running"));
  EXPECT_THAT([&] { runtime.shut_down(); }, throws_naming("not running"));
}

TEST(Runtime, AFailedStepBreaksItButLeavesALoneProcessRunning) {
  Runtime runtime(tiny_config());
  runtime.load();
  runtime.rank().executor().watch([](const engine::Step&) { throw Error("a lost device"); });
  runtime.submit(0, greedy_case(0).request);
  EXPECT_THAT([&] { runtime.poll(); }, throws_naming("a lost device"));
  runtime.rank().executor().watch({});
  EXPECT_THAT([&] { runtime.poll(); }, throws_naming("a lost device"));
  EXPECT_THAT([&] { runtime.shut_down(); }, throws_naming("a lost device"));
}

}  // namespace
}  // namespace infer_dist::runtime
