#include <numeric>

#include "tests/engine/hand_made_model.h"
#include "tests/support/errors.h"
#include "tests/support/thread_ranks.h"

namespace infer_dist::engine {
namespace {

RigSettings laid_out(const dist::Layout& layout) {
  return {.ranks = layout.tensor, .stages = layout.stages, .replicas = layout.replicas};
}

// Some stages lack a window that others have.
TEST(Mesh, EveryLayoutOfUpToEightRanksEqualsOneRank) {
  const TestModel model = HandMadeModel(8, 2, {5, 0, 0, 16, 5, 0, 0, 5}).model();
  std::vector<SequenceRequest> requests = mixed_requests(model.spec.vocabulary);
  requests[1].sampling.top_p = 0.5F;
  requests[3].sampling.top_k = 100;
  requests.push_back(requests[2]);  // for the prefix cache
  requests[4].stop_token_ids = {run_requests(model, {}, requests).sequences[4].tokens.at(2).token};
  const JobOutcome one = run_requests(model, {}, requests);
  int layouts = 0;
  for (int32_t ranks = 1; ranks <= 8; ++ranks) {
    for (const dist::Layout& layout : layouts_of(model.spec, ranks)) {
      SCOPED_TRACE(flags_of(layout));
      RigSettings settings = laid_out(layout);
      if (++layouts % 2 == 0) {  // as on a GPU
        settings.execution = Execution::replay;
        settings.plan.steps_in_flight = 2;
      }
      expect_same_outcome(run_requests(model, settings, requests), one);
    }
  }
  EXPECT_EQ(layouts, 38);
}

TEST(Mesh, TheLastStageLoadsATiedEmbedding) {
  for (const char* name : {"llama_linear", "gpt2"}) {
    const TestModel model = fixture_model(name);
    ASSERT_EQ(model.weights->find("lm_head.weight"), nullptr);
    const auto requests = mixed_requests(model.spec.vocabulary);
    expect_same_outcome(run_requests(model, laid_out({2, 2, 1}), requests),
                        run_requests(model, {}, requests));
  }
}

TEST(Mesh, APipelinePreemptsAndSharesPrefixes) {
  const TestModel model = HandMadeModel(2, 1, {0, 5, 0}).model();
  std::vector<SequenceRequest> requests;
  requests.reserve(4);
  for (uint64_t seed = 0; seed < 4; ++seed) {
    requests.push_back({.prompt = random_prompt(20, model.spec.vocabulary, 1),
                        .max_tokens = 290,
                        .sampling = {.seed = seed},
                        .stop_token_ids = {model.spec.vocabulary},
                        .top_logprobs = 0});
  }
  RigSettings settings = laid_out({1, 3, 1});
  settings.plan.pages = 24;
  const JobOutcome tight = run_requests(model, settings, requests);
  EXPECT_GT(tight.preemptions, 0);
  EXPECT_GT(tight.cached_tokens(), 0);
  expect_same_outcome(tight, run_requests(model, {}, requests));
}

TEST(Mesh, EachStageHasAStepWithItsShareOfTheSequences) {
  Scheduler scheduler({.vocabulary_size = 9,
                       .context_length = 64,
                       .max_tokens = 64,
                       .max_sequences = 12,
                       .max_logit_rows = 64,
                       .page_size = 16,
                       .pages = 64,
                       .stages = 3,
                       .steps_in_flight = 3});
  for (SequenceId id = 0; id < 12; ++id) scheduler.add(id, {{1, 2}, 40});
  ASSERT_EQ(scheduler.schedule().value().rows.size(), 12);
  EXPECT_FALSE(scheduler.schedule());
  scheduler.retire(std::vector<RowResult>(12));
  for (int round = 0; round < 30; ++round) {
    while (scheduler.steps_in_flight() < 3)
      ASSERT_EQ(scheduler.schedule().value().token_ids, std::vector<int32_t>(4, 0));
    scheduler.retire(std::vector<RowResult>(4));
  }
}

void serve_in_every_direction(const std::function<void(Generator&)>& drive) {
  const TestModel model = HandMadeModel(2, 1, {0, 0}).model();
  on_thread_ranks(8, [&](dist::HostGroup& world) {
    dist::Mesh mesh(world, {2, 2, 2}, std::vector<std::string>(8));
    RigRank rank(model, {.execution = Execution::replay}, *mesh.tensor, mesh.pipeline.get());
    drive_mesh(rank.executor(), mesh, drive);
    EXPECT_EQ(rank.executor().steps_in_flight(), 0);
  });
}

TEST(Mesh, ShutsDownWithSequencesUnfinished) {
  serve_in_every_direction([](Generator& generator) {
    for (SequenceId id = 0; id < 20; ++id) generator.submit(id, {{1, 2}, 500});
    while (generator.poll().empty()) continue;
    EXPECT_FALSE(generator.idle());
  });
}

TEST(Mesh, AFailureOfEitherThreadOfTheFirstRankEndsTheOther) {
  const TestModel model = HandMadeModel(2, 1, {0}).model();
  const auto expect_failure = [&](const char* cause, const std::function<void(Generator&)>& drive) {
    on_thread_ranks(2, [&](dist::HostGroup& world) {
      dist::Mesh mesh(world, {1, 1, 2}, std::vector<std::string>(2));
      RigRank rank(model, {}, *mesh.tensor);
      EXPECT_THAT([&] { drive_mesh(rank.executor(), mesh, drive); },
                  throws_naming(world.rank() == 0 ? cause : "has left"));
    });
  };
  expect_failure("a full disk", [](Generator&) { throw Error("a full disk"); });
  expect_failure("outside the vocabulary", [](Generator& generator) {
    generator.submit(0, {{-1}, 1});
    generator.poll();
  });
}

}  // namespace
}  // namespace infer_dist::engine
