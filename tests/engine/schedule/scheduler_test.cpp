#include "engine/schedule/scheduler.h"

#include <cmath>

#include "core/base/range.h"
#include "tests/engine/speculate/simulated_drafter.h"
#include "tests/support/errors.h"
#include "tests/support/random.h"

namespace infer_dist::engine {
namespace {

// The results that a sequence has yet to report.
struct Owed {
  std::deque<TokenLogprob> prompt_scores;
  std::deque<TokenLogprob> tokens;
  FinishReason finish = FinishReason::length;
};

Owed owed_for(const SequenceRequest& request, int32_t vocabulary) {
  Owed owed;
  std::vector<int32_t> tokens = request.prompt;
  for (size_t i = request.score_from.value_or(tokens.size()); i < tokens.size(); ++i)
    owed.prompt_scores.push_back(
        {tokens[i], simulated_choice(std::span(tokens).first(i), vocabulary).logprob});
  for (const int32_t token : request.alternatives)
    owed.prompt_scores.push_back({token, owed.prompt_scores.back().logprob});
  if (std::ranges::count(tokens, simulated_poison(vocabulary)) > 0)
    owed.finish = FinishReason::non_finite_logits;
  while (std::ssize(owed.tokens) < request.max_tokens && owed.finish == FinishReason::length) {
    const TokenLogprob next = simulated_choice(tokens, vocabulary);
    tokens.push_back(next.token);
    owed.tokens.push_back({next.token, request.top_logprobs ? next.logprob : 0});
    if (std::ranges::count(request.stop_token_ids, next.token) > 0) owed.finish = FinishReason::stop_token;
  }
  return owed;
}

void settle(std::deque<TokenLogprob>& owed, const std::vector<ScoredToken>& reported) {
  for (const ScoredToken& token : reported) {
    if (owed.empty() || owed.front().token != token.token || owed.front().logprob != token.logprob)
      throw Error("token {} was not due", token.token);
    owed.pop_front();
  }
}

EngineLimits random_limits(Dice& dice) {
  EngineLimits limits{.vocabulary_size = 50,
                      .context_length = dice.between(2, 70),
                      .max_tokens = dice.between(1, 24),
                      .page_size = 1 << dice.between(0, 3),
                      .cache_groups = dice.between(1, 3),
                      .steps_in_flight = dice.between(1, 3)};
  limits.max_sequences = dice.between(1, std::min(limits.max_tokens, 6));
  limits.max_logit_rows = dice.between(limits.max_sequences, limits.max_tokens);
  for (int32_t group = 0, window = 0; group < limits.cache_groups; ++group) {
    if (dice.one_in(2)) window = dice.between(2, window > 0 ? window : 20);
    limits.group_windows.at(group) = window;
  }
  const auto one_context = static_cast<int32_t>(limits.pages_for(limits.context_length));
  limits.pages = one_context + dice.between(0, dice.one_in(2) ? 1 : 2 * one_context);
  return limits;
}

// `texts` holds the prompts and outputs of earlier requests. Most new prompts share a prefix with a recent
// one.
SequenceRequest random_request(Dice& dice, const EngineLimits& limits,
                               const std::vector<std::vector<int32_t>>& texts) {
  const int32_t length =
      dice.between(1, dice.one_in(2) ? limits.context_length - 1 : 1 + limits.context_length / 8);
  SequenceRequest request{std::vector<int32_t>(length), dice.between(1, limits.context_length - length)};
  for (int32_t& token : request.prompt)
    token = dice.between(0, dice.one_in(2) ? 1 : limits.vocabulary_size - 2);
  if (!texts.empty() && !dice.one_in(4)) {
    const std::vector<int32_t>& text = texts.rbegin()[dice.between(0, 2) % std::ssize(texts)];
    const int32_t common = std::min(length, static_cast<int32_t>(text.size()));
    std::copy_n(text.begin(), dice.one_in(2) ? common : dice.between(0, common), request.prompt.begin());
  }
  if (dice.one_in(2)) request.stop_token_ids = {dice.between(0, limits.vocabulary_size - 1)};
  if (dice.one_in(4)) return request;
  request.top_logprobs = 0;
  if (dice.one_in(2)) request.score_from = dice.between(1, length);
  if (request.score_from.value_or(length) < length && dice.one_in(3)) request.max_tokens = 0;
  for (int32_t left = request.max_tokens == 0 ? dice.between(1, limits.max_logit_rows) : 0; left > 1; --left)
    request.alternatives.push_back(dice.between(0, limits.vocabulary_size - 1));
  return request;
}

// Makes the scheduler predict short outputs, so that longer ones exhaust the cache and cause preemptions.
void teach_short_outputs(Scheduler& scheduler, SimulatedDevice& device) {
  for (int i = 0; i < 120; ++i) {
    scheduler.add(0, {{0}, 1});
    device.submit(scheduler.schedule().value());
    scheduler.retire(device.collect());
  }
}

struct JobTotals {
  int64_t preemptions = 0;
  int64_t cached_tokens = 0;
  int64_t failures = 0;
  DraftCounts drafts;
};

// Runs random requests under random limits, and checks that each sequence gives what it would give alone.
JobTotals run_random_job(uint64_t seed, bool prefix_caching, bool with_drafts = false) {
  Dice dice(seed);
  EngineLimits limits = random_limits(dice);
  limits.prefix_caching = prefix_caching;
  SimulatedDrafter drafter(limits.vocabulary_size, seed);
  std::optional<Speculation> speculation;
  if (with_drafts) {
    limits.stages = dice.one_in(3) ? limits.steps_in_flight : 1;
    drafter.wrong_one_in = dice.between(1, 6);
    drafter.harmful = true;
    speculation.emplace(drafter, SpeculationSettings{dice.between(1, 12), dice.one_in(3), {.token = 0.05}},
                        limits);
  }
  Scheduler scheduler(limits, nullptr, speculation ? &*speculation : nullptr);
  SimulatedDevice device(limits);
  if (dice.one_in(2)) teach_short_outputs(scheduler, device);

  JobTotals totals;
  std::vector<std::vector<int32_t>> texts;
  std::map<SequenceId, Owed> unfinished;
  for (int round = 0, unadded = 25; unadded > 0 || !unfinished.empty(); ++round) {
    if (round > 20000) throw Error("the job does not end");
    // Few ids, so that one returns while its cancelled sequence is still in flight.
    const SequenceId id = dice.between(0, 9);
    if (dice.one_in(30)) {
      scheduler.cancel(id);
      unfinished.erase(id);
    }
    if (unadded > 0 && !unfinished.contains(id) && dice.one_in(2)) {
      SequenceRequest request = random_request(dice, limits, texts);
      texts.push_back(request.prompt);
      if (request.max_tokens > 0 && dice.one_in(10))
        request.prompt.back() = simulated_poison(limits.vocabulary_size);
      unfinished[id] = owed_for(request, limits.vocabulary_size);
      for (const TokenLogprob& next : unfinished[id].tokens) texts.back().push_back(next.token);
      scheduler.add(id, request);
      --unadded;
    }
    if (scheduler.idle() != unfinished.empty()) throw Error("idle is wrong");

    while (scheduler.steps_in_flight() < limits.steps_in_flight) {
      const std::optional<Step> step = scheduler.schedule();
      if (!step) break;
      device.submit(*step);
    }
    if (scheduler.steps_in_flight() == 0) {
      if (!scheduler.idle()) throw Error("the scheduler is stuck");
      continue;
    }
    for (const SequenceUpdate& update : scheduler.retire(device.collect())) {
      Owed& owed = unfinished.at(update.id);
      settle(owed.prompt_scores, update.prompt_scores);
      settle(owed.tokens, update.tokens);
      totals.cached_tokens += update.cached_tokens;
      const bool fails = owed.finish == FinishReason::non_finite_logits;
      const bool complete =
          fails ? update.finish.has_value() : owed.prompt_scores.empty() && owed.tokens.empty();
      totals.failures += fails && complete ? 1 : 0;
      if (update.finish != (complete ? std::optional(owed.finish) : std::nullopt))
        throw Error("the end is wrong");
      if (complete) unfinished.erase(update.id);
    }
  }
  while (scheduler.steps_in_flight() > 0) EXPECT_TRUE(scheduler.retire(device.collect()).empty());
  EXPECT_EQ(scheduler.free_pages(), limits.pages);
  EXPECT_TRUE(scheduler.wants_more());
  totals.preemptions = scheduler.preemptions();
  if (speculation) totals.drafts = speculation->counts();
  return totals;
}

TEST(Scheduler, KeepsItsRulesInRandomJobs) {
  for (const bool prefix_caching : {false, true}) {
    int with_preemptions = 0;
    int with_hits = 0;
    int with_failures = 0;
    for (uint64_t seed = 0; seed < 120; ++seed) {
      SCOPED_TRACE(testing::Message() << "seed " << seed << ", prefix caching " << prefix_caching);
      JobTotals totals;
      ASSERT_NO_THROW(totals = run_random_job(seed, prefix_caching));
      with_preemptions += totals.preemptions > 0 ? 1 : 0;
      with_hits += totals.cached_tokens > 0 ? 1 : 0;
      with_failures += totals.failures > 0 ? 1 : 0;
    }
    EXPECT_GT(with_preemptions, 10);
    EXPECT_GT(with_failures, 60);
    EXPECT_TRUE(prefix_caching ? with_hits > 80 : with_hits == 0) << with_hits;
  }
}

TEST(Scheduler, KeepsItsRulesWithDrafts) {
  int with_preemptions = 0;
  int with_both_fates = 0;
  for (uint64_t seed = 0; seed < 150; ++seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    JobTotals totals;
    ASSERT_NO_THROW(totals = run_random_job(seed, seed % 3 > 0, true));
    with_preemptions += totals.preemptions > 0 ? 1 : 0;
    with_both_fates += totals.drafts.accepted > 0 && totals.drafts.drafted > totals.drafts.accepted ? 1 : 0;
  }
  EXPECT_GT(with_preemptions, 10);
  EXPECT_GT(with_both_fates, 75);
}

constexpr EngineLimits small_limits{.vocabulary_size = 50,
                                    .context_length = 32,
                                    .max_tokens = 8,
                                    .max_sequences = 4,
                                    .max_logit_rows = 4,
                                    .page_size = 4,
                                    .pages = 12};

TEST(Scheduler, RunningSequencesGoFirstAndPromptsFillTheRest) {
  Scheduler scheduler(small_limits);
  scheduler.add(0, {{1, 2, 3}, 5});
  scheduler.add(1, {std::vector<int32_t>(14, 4), 5});
  for (const std::vector<int32_t>& expected : {std::vector{3, 5}, {1, 7}, {1, 2}, {1, 1}}) {
    const Step step = scheduler.schedule().value();
    std::vector<int32_t> counts;
    counts.reserve(step.sequences.size());
    for (const StepSequence& sequence : step.sequences) counts.push_back(sequence.token_count);
    EXPECT_EQ(counts, expected);
  }
}

TEST(Scheduler, NeverPreemptsSequencesOfKnownLength) {
  Scheduler scheduler(small_limits);
  SimulatedDevice device(small_limits);
  for (int32_t id = 0; id < 20; ++id) scheduler.add(id, {{id}, 31 - id});
  size_t widest = 0;
  while (const std::optional<Step> step = scheduler.schedule()) {
    widest = std::max(widest, step->sequences.size());
    device.submit(*step);
    scheduler.retire(device.collect());
  }
  EXPECT_TRUE(scheduler.idle());
  EXPECT_GT(widest, 2);
  EXPECT_EQ(scheduler.preemptions(), 0);
}

// The sizes of the steps of a job of equal requests, of which 40 fit at their full length.
std::vector<int64_t> steps_of_equal_requests(int32_t requests) {
  constexpr EngineLimits limits{.vocabulary_size = 500,
                                .context_length = 256,
                                .max_tokens = 2048,
                                .max_sequences = 128,
                                .max_logit_rows = 128,
                                .page_size = 4,
                                .pages = 40 * 65,
                                .prefix_caching = false};
  Scheduler scheduler(limits);
  for (int32_t id = 0; id < requests; ++id) scheduler.add(id, {std::vector<int32_t>(56, id), 200});
  std::vector<int64_t> sizes;
  while (const std::optional<Step> step = scheduler.schedule()) {
    sizes.push_back(std::ssize(step->token_ids));
    scheduler.retire(std::vector<RowResult>(step->rows.size()));
  }
  EXPECT_TRUE(scheduler.idle());
  EXPECT_EQ(scheduler.preemptions(), 0);
  return sizes;
}

TEST(Scheduler, StaggersEqualRequestsThatExceedTheCache) {
  const std::vector<int64_t> sizes = steps_of_equal_requests(480);
  constexpr size_t steps_in_waves = 480 / 40 * 200;
  EXPECT_LT(sizes.size(), steps_in_waves * 4 / 5);
  EXPECT_GT(std::ranges::count(sizes, 256), 80);
}

TEST(Scheduler, StartsAtOnceWhatFitsTheCache) { EXPECT_EQ(steps_of_equal_requests(40).size(), 201); }

TEST(Scheduler, WantsMoreUntilTheNextStepsAreFull) {
  Scheduler scheduler(small_limits);
  scheduler.add(0, {std::vector<int32_t>(15), 1});
  EXPECT_TRUE(scheduler.wants_more());
  scheduler.add(1, {{1}, 1});
  EXPECT_FALSE(scheduler.wants_more());
  scheduler.cancel(0);
  EXPECT_TRUE(scheduler.wants_more());
}

TEST(Scheduler, RefusesRequestsThatWouldHarmTheDevice) {
  const std::vector<std::pair<SequenceRequest, std::string>> refused = {
      {{{}, 1}, "context"},
      {{{1}, 32}, "context"},
      {{{1}, -1}, "context"},
      {{{1, 50}, 1}, "vocabulary"},
      {{{token_in_slot}, 1}, "vocabulary"},
      {{.prompt = {1}, .max_tokens = 1, .top_logprobs = max_top_logprobs + 1}, "log-probabilities"},
      {{.prompt = {1, 2}, .top_logprobs = 0, .score_from = 0}, "scored"},
      {{.prompt = {1, 2}, .score_from = 1}, "scored"},
      {{.prompt = {1, 2}, .top_logprobs = 0, .score_from = 2}, "nothing"},
      {{.prompt = {1, 2}, .top_logprobs = 0, .score_from = 1, .alternatives = {50}}, "vocabulary"},
      {{.prompt = {1}, .max_tokens = 1, .alternatives = {1}}, "alternatives"},
      {{.prompt = {1, 2},
        .top_logprobs = 0,
        .score_from = 1,
        .alternatives = std::vector<int32_t>(small_limits.max_logit_rows)},
       "alternatives"},
      {{{1}, 1, {.temperature = NAN}}, "sampling"},
      {{{1}, 1, {.top_p = 0}}, "sampling"}};
  Scheduler scheduler(small_limits);
  for (const auto& bad : refused)
    EXPECT_THAT([&] { scheduler.add(0, bad.first); }, throws_naming(bad.second));
  EXPECT_TRUE(scheduler.idle());
  scheduler.add(0, {{1}, 31});
  EXPECT_THAT(([&] { scheduler.add(0, {{1}, 1}); }), throws_naming("twice"));
}

}  // namespace
}  // namespace infer_dist::engine
