#include "frontend/completion/completion_pool.h"

#include <malloc.h>

#include "tests/frontend/job/job_fixture.h"
#include "text/grammar/grammar_checker.h"

namespace infer_dist::frontend {
namespace {

class TwoReplicas : public ScriptedGenerator {
 public:
  int32_t replicas() const override { return 2; }
};

class PoolAdmission : public JobFixture {
 protected:
  static constexpr int64_t budget = 1 << 20;

  PoolAdmission() {
    context.grammars = &checker;
    generator.capacity = 1000;
  }

  Completion completion_of(Json body) {
    body["prompt"] = "x";
    return {parse_completion_request({body, body.dump()}, "1", context, generator.limits()), &tokenizer};
  }

  // A list of 1,000-byte strings that share no prefix.
  static Json long_texts(int count, int seed = 0) {
    Json texts;
    for (int index = 0; index < count; ++index)
      texts.push_back(fmt::format("{:-<1000}", index + count * seed));
    return texts;
  }

  // Feeds a pool as jobs and the server do, and returns the most samples that ran at once.
  size_t most_running(ScriptedGenerator& engine, int requests, const std::function<Json(int)>& body_of) {
    CompletionPool pool(engine, budget);
    engine.most_running = 0;
    int added = 0, finished = 0;
    while (finished < requests) {
      for (; added < requests && (pool.wants_more() || pool.idle()); ++added) {
        pool.add(added, completion_of(body_of(added)));
      }
      finished += static_cast<int>(pool.step().size());
    }
    EXPECT_TRUE(pool.wants_more());
    return engine.most_running;
  }

  text::GrammarChecker checker{tokenizer, generator.limits().vocabulary_size};
};

TEST_F(PoolAdmission, CountsEachDistinctGrammarAndStopTable) {
  // Each of these two kinds of request takes a little over a fifth of the budget.
  const auto own_choices = [](int index) { return Json{{"guided_choice", long_texts(10, index)}}; };
  const auto stops = [](int) { return Json{{"stop", long_texts(36)}}; };
  EXPECT_EQ(most_running(generator, 20, own_choices), 5);
  EXPECT_EQ(most_running(generator, 20, stops), 4);
  EXPECT_EQ(most_running(generator, 20, [&](int) { return own_choices(0); }), 20);
}

TEST_F(PoolAdmission, ARequestOverTheBudgetRunsAlone) {
  EXPECT_EQ(most_running(generator, 3, [](int) { return Json{{"stop", long_texts(256)}, {"n", 2}}; }), 1);
}

TEST_F(PoolAdmission, CountsTheCopiesThatGoToOtherRanks) {
  const auto samples = [](int) { return Json{{"guided_choice", long_texts(10)}, {"n", 400}}; };
  EXPECT_EQ(most_running(generator, 1, samples), 400);
  TwoReplicas router;
  router.capacity = 1000;
  EXPECT_THAT(most_running(router, 1, samples),
              testing::AllOf(testing::Gt(100), testing::Lt(2 * budget / 10'000)));
}

TEST_F(PoolAdmission, FailedAndCancelledRequestsGiveTheirRoomBack) {
  const Json large = {{"guided_choice", long_texts(50)}, {"stop_token_ids", {token_bos}}, {"n", 2}};
  CompletionPool pool(generator, budget);
  pool.add(0, completion_of(large));
  EXPECT_FALSE(pool.wants_more());
  pool.cancel(0);
  EXPECT_TRUE(pool.wants_more());
  generator.script = {ScriptedGenerator::overflow};
  pool.add(1, completion_of(large));
  EXPECT_TRUE(pool.step().at(0).completion.error());
  EXPECT_TRUE(pool.wants_more());
}

TEST_F(PoolAdmission, SamplesShareOneStopTable) {
  const auto allocated = [] { return static_cast<int64_t>(mallinfo2().uordblks + mallinfo2().hblkhd); };
  const int64_t at_first = allocated();
  Completion completion = completion_of({{"stop", long_texts(100)}, {"n", 50}});
  completion.start_choice();
  const int64_t with_one = allocated();
  if (with_one == at_first) GTEST_SKIP() << "a sanitizer has replaced the allocator";
  while (!completion.all_started()) completion.start_choice();
  EXPECT_LT(allocated() - with_one, text::StopTable::table_bytes(completion.request().stop));
}

}  // namespace
}  // namespace infer_dist::frontend
