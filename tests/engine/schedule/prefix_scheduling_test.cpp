// What the prefix cache saves. scheduler_test.cpp checks in random jobs that it changes no result.

#include <gmock/gmock.h>

#include "engine/schedule/scheduler.h"
#include "tests/engine/simulated_device.h"
#include "tests/support/random.h"

namespace infer_dist::engine {
namespace {

using testing::ElementsAre;

constexpr EngineLimits sharing_limits{.vocabulary_size = 1000,
                                      .context_length = 128,
                                      .max_tokens = 64,
                                      .max_sequences = 16,
                                      .max_logit_rows = 32,
                                      .page_size = 4,
                                      .pages = 800,
                                      .cache_groups = 2,
                                      .steps_in_flight = 2};

// Joins parts given as {seed, length}. Of two parts with the same seed, the shorter is a prefix of the
// longer.
std::vector<int32_t> prompt_of(std::initializer_list<std::pair<int32_t, int32_t>> parts) {
  std::vector<int32_t> prompt;
  for (const auto& [seed, length] : parts) {
    Dice dice(seed);
    for (int32_t i = 0; i < length; ++i) prompt.push_back(i == 0 ? seed : dice.between(0, 900));
  }
  return prompt;
}

struct SimulatedJob {
  explicit SimulatedJob(const EngineLimits& sizes = sharing_limits)
      : limits(sizes), scheduler(sizes), device(sizes) {}

  void add(const SequenceRequest& request) {
    scheduler.add(cached.size(), request);
    cached.push_back(0);
    outcomes.emplace_back();
  }

  void step() {
    while (scheduler.steps_in_flight() < limits.steps_in_flight) {
      const std::optional<Step> next = scheduler.schedule();
      if (!next) break;
      widths.push_back(next->sequences.size());
      device.submit(*next);
    }
    for (const SequenceUpdate& update : scheduler.retire(device.collect())) {
      cached[update.id] += update.cached_tokens;
      SequenceUpdate& whole = outcomes[update.id];
      std::ranges::copy(update.prompt_scores, std::back_inserter(whole.prompt_scores));
      std::ranges::copy(update.tokens, std::back_inserter(whole.tokens));
      whole.finish = update.finish;
    }
  }

  void run() {
    while (!scheduler.idle() || scheduler.steps_in_flight() > 0) step();
    EXPECT_EQ(scheduler.free_pages(), limits.pages);
  }

  EngineLimits limits;
  Scheduler scheduler;
  SimulatedDevice device;
  // By sequence:
  std::vector<int32_t> cached;
  std::vector<SequenceUpdate> outcomes;
  std::vector<size_t> widths;  // the sequences in each step
};

TEST(PrefixScheduling, RequestsThatArriveTogetherComputeTheirPrefixOnce) {
  // The prefix is within a step, or takes two.
  for (const int32_t prefix : {20, 100}) {
    for (const bool caching : {true, false}) {
      EngineLimits limits = sharing_limits;
      limits.prefix_caching = caching;
      SimulatedJob job(limits);
      for (int32_t id = 1; id <= 40; ++id) job.add({prompt_of({{0, prefix}, {id, 7}}), 3});
      job.run();
      EXPECT_EQ(job.device.computed_tokens(), (caching ? 1 : 40) * prefix + 40 * (7 + 2));
      EXPECT_EQ(std::ranges::count(job.cached, prefix), caching ? 39 : 0);
    }
  }
}

TEST(PrefixScheduling, SamplesShareTheirPromptAndRequestsTheirBeginning) {
  SimulatedJob job;
  for (int32_t id = 0; id < 12; ++id) job.add({prompt_of({{0, 8}, {1 + id / 4, 13}}), 1});
  job.run();
  EXPECT_THAT(job.cached, ElementsAre(0, 20, 20, 20, 8, 20, 20, 20, 8, 20, 20, 20));
  EXPECT_EQ(job.device.computed_tokens(), 8 + 3 * 12 + 12);
  EXPECT_THAT(job.widths, ElementsAre(1, 5, 6));
}

TEST(PrefixScheduling, OthersPassASequenceThatAwaitsItsPrefixButLeaveItASlot) {
  EngineLimits limits = sharing_limits;
  limits.max_sequences = 3;
  SimulatedJob job(limits);
  for (const int32_t seed : {0, 0, 1, 2}) job.add({prompt_of({{seed, 9}}), 5});
  job.step();
  EXPECT_THAT(job.widths, ElementsAre(2, 3));
  job.step();
  EXPECT_THAT(job.cached, ElementsAre(0, 8, 0, 0));
}

TEST(PrefixScheduling, TheLastPromptTokenIsAlwaysComputed) {
  SimulatedJob job;
  for (const int32_t length : {20, 17, 16, 15, 4}) job.add({prompt_of({{0, length}}), 1});
  job.run();
  EXPECT_THAT(job.cached, ElementsAre(0, 16, 12, 12, 0));
}

TEST(PrefixScheduling, ScoredTokensAndTheOneBeforeThemAreComputed) {
  SimulatedJob job;
  const std::vector<int32_t> starts{1, 1, 8, 9, 29};
  for (const int32_t start : starts)
    job.add({.prompt = prompt_of({{0, 30}}), .top_logprobs = 0, .score_from = start});
  job.run();
  EXPECT_THAT(job.cached, ElementsAre(0, 0, 4, 8, 28));
  for (size_t id = 0; id < starts.size(); ++id)
    EXPECT_EQ(std::ssize(job.outcomes[id].prompt_scores), 30 - starts[id]);
}

TEST(PrefixScheduling, AnAnswerIsCachedForTheNextTurn) {
  SimulatedJob job;
  std::vector<int32_t> prompt = prompt_of({{0, 6}});
  job.add({prompt, 11});
  job.run();
  for (const ScoredToken& generated : job.outcomes[0].tokens) prompt.push_back(generated.token);
  job.add({prompt, 1});
  job.run();
  EXPECT_EQ(job.cached[1], 16);
}

TEST(PrefixScheduling, ACancelledSequenceLeavesItsPagesToOthers) {
  SimulatedJob job;
  job.add({prompt_of({{0, 21}}), 50});
  job.step();
  job.scheduler.cancel(0);
  job.add({prompt_of({{0, 21}}), 2});
  job.run();
  EXPECT_EQ(job.cached[1], 20);
}

TEST(PrefixScheduling, AdmissionCountsSharedPagesOnce) {
  EngineLimits limits = sharing_limits;
  limits.pages = 2 * (25 + 4 * 3);  // in each group the prefix, and two pages each with the forecast's margin
  SimulatedJob job(limits);
  for (int32_t id = 1; id <= 12; ++id) job.add({prompt_of({{0, 100}, {id, 1}}), 7});
  job.run();
  EXPECT_GE(std::ranges::max(job.widths), 4);
  EXPECT_EQ(job.scheduler.preemptions(), 0);
  EXPECT_EQ(job.device.computed_tokens(), 100 + 12 * 7);
}

TEST(PrefixScheduling, AdmissionCountsCachedPagesThatNobodyHolds) {
  EngineLimits limits = sharing_limits;
  limits.pages = 2 * 32;
  SimulatedJob job(limits);
  job.add({prompt_of({{0, 80}}), 1});
  job.run();
  // The second fits beside the cached pages, and the third only once the second has ended.
  job.add({prompt_of({{1, 40}}), 4});
  job.add({prompt_of({{0, 80}, {2, 20}}), 4});
  job.run();
  EXPECT_EQ(std::ranges::max(job.widths), 1);
  EXPECT_EQ(job.cached[2], 80);
}

// With three groups, the last two have a window of 8 tokens. With one group, it has that window.
EngineLimits windowed_limits(int32_t groups, int32_t pages) {
  EngineLimits limits = sharing_limits;
  limits.max_tokens = limits.max_logit_rows = 16;
  limits.cache_groups = groups;
  limits.group_windows = {groups == 1 ? 8 : 0, 8, 8};
  limits.pages = pages;
  return limits;
}

TEST(Windows, ADecodingSequenceHoldsOnlyThePagesThatItSees) {
  for (const int32_t groups : {1, 3}) {
    SimulatedJob job(windowed_limits(groups, 200));
    job.add({prompt_of({{0, 60}}), 60});
    while (job.outcomes[0].tokens.size() < 40) job.step();
    // Token 99 is in flight, and sees those from 92 on.
    EXPECT_EQ(200 - job.scheduler.free_pages(), groups == 1 ? 2 : 25 + 2 * 2);
  }
}

TEST(Windows, WhatTheyGiveBackServesOtherSequences) {
  SimulatedJob job(windowed_limits(3, 180));  // without windows, two sequences would fill it
  for (int32_t id = 0; id < 12; ++id) job.add({prompt_of({{id, 60}}), 60});
  job.run();
  EXPECT_GE(std::ranges::max(job.widths), 4);
  EXPECT_EQ(job.scheduler.preemptions(), 0);
}

TEST(Windows, APrefixIsSharedWhereverItEnds) {
  for (const int32_t groups : {1, 3}) {
    SimulatedJob job(windowed_limits(groups, 400));
    for (const int32_t prefix : {100, 100, 40, 4}) job.add({prompt_of({{0, prefix}, {prefix, 3}}), 2});
    job.run();
    EXPECT_THAT(job.cached, ElementsAre(0, 100, 40, 4));
  }
}

TEST(Windows, EvictedPagesAreComputedAgainOnceAndWhatFollowsIsShared) {
  SimulatedJob job(windowed_limits(3, 60));
  const auto cached_of = [&](const std::vector<int32_t>& prompt) {
    job.add({prompt, 1});
    job.run();
    return job.cached.back();
  };
  cached_of(prompt_of({{0, 121}}));
  EXPECT_EQ(cached_of(prompt_of({{0, 121}})), 120);
  EXPECT_EQ(cached_of(prompt_of({{0, 8}, {1, 9}})), 0);
  EXPECT_EQ(cached_of(prompt_of({{0, 8}, {1, 9}})), 16);
  EXPECT_EQ(cached_of(prompt_of({{0, 8}, {2, 9}})), 8);
}

TEST(PrefixScheduling, CachedTokensCountLittleInTheQueue) {
  SimulatedJob job;
  const auto fill_queue = [&] {
    int added = 0;
    for (; job.scheduler.wants_more(); ++added) job.add({prompt_of({{0, 88}, {added + 1, 8}}), 1});
    job.run();
    return added;
  };
  EXPECT_EQ(fill_queue(), 3 * 64 / 96);
  EXPECT_GE(fill_queue(), 3 * 64 / 8);
}

TEST(PrefixScheduling, AStepTakesOnlyAsManyCachedPagesAsItsUploadHolds) {
  EngineLimits limits = sharing_limits;
  limits.max_tokens = limits.max_sequences = limits.max_logit_rows = 4;
  SimulatedJob job(limits);
  const SequenceRequest request{prompt_of({{0, 101}}), 1};
  job.add(request);
  job.run();
  job.widths.clear();
  for (int i = 0; i < 4; ++i) job.add(request);
  job.run();
  EXPECT_THAT(job.widths, ElementsAre(2, 2));
}

TEST(PrefixScheduling, ReadersOfCorruptPagesStartAgainWithoutThem) {
  std::vector<int32_t> poisoned = prompt_of({{0, 20}});
  poisoned.push_back(simulated_poison(sharing_limits.vocabulary_size));
  const SequenceRequest clean{
      .prompt = prompt_of({{0, 23}}), .max_tokens = 3, .top_logprobs = 0, .score_from = 21};
  // When it is cancelled, nobody sees its logits.
  for (const bool cancelled : {false, true}) {
    SimulatedJob job;
    job.add({poisoned, 3});
    job.add(clean);
    job.device.submit(job.scheduler.schedule().value());
    if (cancelled) job.scheduler.cancel(0);
    job.run();
    EXPECT_EQ(job.outcomes[0].finish == FinishReason::non_finite_logits, !cancelled);
    EXPECT_EQ(job.outcomes[1].finish, FinishReason::length);
    EXPECT_EQ(job.outcomes[1].prompt_scores.size(), 2);
    EXPECT_EQ(job.outcomes[1].tokens.size(), 3);

    // The corrupt pages are gone, and sound ones take their place.
    job.add(clean);
    job.add(clean);
    job.run();
    EXPECT_THAT(job.cached, ElementsAre(0, 0, 0, 20));
  }
}

}  // namespace
}  // namespace infer_dist::engine
