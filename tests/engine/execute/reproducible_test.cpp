#include "tests/engine/hand_made_model.h"
#include "tests/support/random.h"

namespace infer_dist::engine {
namespace {

// Every way to sample, and prompts that begin alike.
std::vector<SequenceRequest> varied_requests(int32_t vocabulary) {
  std::vector<SequenceRequest> requests = mixed_requests(vocabulary);
  requests[1].sampling.top_p = 0.7F;
  requests[3].sampling.top_k = 70;
  requests[5].sampling.min_p = 0.05F;
  requests[7].sampling.repetition_penalty = 1.3F;
  requests.push_back(requests[2]);
  requests.back().prompt.resize(50);
  return requests;
}

// The ids of the sequences that differ in some bit.
std::vector<size_t> differing(const JobOutcome& one, const JobOutcome& other) {
  std::vector<size_t> ids;
  for (size_t id = 0; id < one.sequences.size(); ++id) {
    const SequenceUpdate& own = one.sequences[id];
    const SequenceUpdate& theirs = other.sequences.at(id);
    if (own.finish != theirs.finish || !have_same_bits(own.tokens, theirs.tokens) ||
        !have_same_bits(own.prompt_scores, theirs.prompt_scores)) {
      ids.push_back(id);
    }
  }
  return ids;
}

class Reproducible : public BackendTest {
 protected:
  static RigSettings usual() {
    RigSettings settings{.backend = GetParam(), .execution = Execution::eager};
    settings.plan.reproducible = true;
    return settings;
  }

  // Ranks are threads, and so only on the CPU.
  static RigSettings drawn(Dice& dice, const models::ModelSpec& spec) {
    RigSettings settings = usual();
    settings.plan.max_tokens = dice.between(1, 3) * dice.between(1, 40);
    settings.plan.max_sequences = dice.between(1, 12);
    settings.plan.steps_in_flight = dice.between(1, 2);
    settings.plan.prefix_caching = !dice.one_in(3);
    if (dice.one_in(2)) {  // so that pages are evicted and used again
      settings.plan.context_length = 96;
      settings.plan.pages = dice.between(6, 12);
    }
    if (dice.one_in(2)) settings.execution = Execution::replay;
    if (!GetParam().is_cpu()) return settings;
    if (dice.one_in(2)) settings.execution = Execution::exact;
    settings.cpu_threads = dice.between(1, 3);
    const std::vector<dist::Layout> layouts = layouts_of(spec, dice.between(1, 6));
    const dist::Layout& layout = layouts.at(dice.between(0, static_cast<int32_t>(layouts.size()) - 1));
    settings.ranks = layout.tensor;
    settings.stages = layout.stages;
    settings.replicas = layout.replicas;
    return settings;
  }

  static void check_drawn_settings(const TestModel& model, uint64_t first_seed, uint64_t count,
                                   std::optional<DType> kv_dtype = {}) {
    const std::vector<SequenceRequest> requests = varied_requests(model.spec.vocabulary);
    RigSettings first = usual();
    first.plan.kv_dtype = kv_dtype;
    const JobOutcome expected = run_requests(model, first, requests);
    for (uint64_t seed = first_seed; seed < first_seed + count; ++seed) {
      Dice dice(seed);
      RigSettings settings = drawn(dice, model.spec);
      settings.plan.kv_dtype = kv_dtype;
      if (seed % 2 == 1) settings.most_drafts = dice.between(1, 6);
      if (dice.one_in(2)) settings.draft_model = &model;
      EXPECT_EQ(differing(run_requests(model, settings, requests), expected), std::vector<size_t>())
          << "seed " << seed;
    }
  }
};

TEST_P(Reproducible, HoldsForDrawnSettings) {
  check_drawn_settings(HandMadeModel(9, 3, {5, 0, 16}).model(), 0, 12);
}

TEST_P(Reproducible, HoldsForEveryFamily) {
  uint64_t seed = 100;
  for (const char* name :
       {"bloom", "gemma2", "gemma3", "gpt2", "llama", "mistral", "phi3", "phi3_longrope", "qwen2", "qwen3",
        "mixtral", "qwen3_moe", "gpt_neox", "olmo2", "olmo3", "granite", "smollm3"}) {
    SCOPED_TRACE(name);
    check_drawn_settings(fixture_model(name), seed += 10, 2);
  }
}

TEST_P(Reproducible, HoldsInFloat8) {
  check_drawn_settings(fixture_model("float8_block"), 300, 3);
  check_drawn_settings(quantized(fixture_model("llama")), 310, 3, DType::float8_e4m3);
  check_drawn_settings(quantized(fixture_model("qwen3_moe")), 320, 3, DType::float8_e4m3);
}

TEST_P(Reproducible, HoldsThroughPreemption) {
  const TestModel model = HandMadeModel(2, 1, {0, 5}).model();
  std::vector<SequenceRequest> requests;
  requests.reserve(4);
  for (uint64_t seed = 0; seed < 4; ++seed) {
    requests.push_back({.prompt = random_prompt(20, model.spec.vocabulary, seed),
                        .max_tokens = 330,
                        .sampling = {.seed = seed},
                        .stop_token_ids = {model.spec.vocabulary},
                        .top_logprobs = 1});
  }
  RigSettings settings = usual();
  settings.plan.context_length = 350;
  const JobOutcome roomy = run_requests(model, settings, requests);
  settings.plan.pages = 22;
  const JobOutcome tight = run_requests(model, settings, requests);
  EXPECT_GT(tight.preemptions, 0);
  EXPECT_EQ(differing(tight, roomy), std::vector<size_t>());
}

TEST_P(Reproducible, ScoresGeneratedTokensAsTheyWereReported) {
  const TestModel model = HandMadeModel(4, 2, {0, 5}).model();
  std::vector<SequenceRequest> requests = varied_requests(model.spec.vocabulary);
  std::erase_if(requests, [](const SequenceRequest& request) { return request.max_tokens == 0; });
  const JobOutcome generated = run_requests(model, usual(), requests);
  for (size_t id = 0; id < requests.size(); ++id) {
    SequenceRequest& request = requests[id];
    request = {.prompt = request.prompt,
               .top_logprobs = request.top_logprobs,
               .score_from = static_cast<int32_t>(request.prompt.size())};
    for (const ScoredToken& token : generated.sequences[id].tokens) request.prompt.push_back(token.token);
  }
  const JobOutcome scored = run_requests(model, usual(), requests);
  for (size_t id = 0; id < requests.size(); ++id)
    EXPECT_TRUE(have_same_bits(scored.sequences[id].prompt_scores, generated.sequences[id].tokens)) << id;
}

INFER_DIST_TEST_ON(Reproducible, engine_cases({DType::bfloat16, DType::float16, DType::float32}));

// Nine heads on three KV heads, and widths that few of these counts divide.
TEST(ReproducibleRanks, AnyCountGivesTheBitsOfOneWhichSummingDoesNot) {
  const TestModel model = HandMadeModel(9, 3, {0, 5}).model();
  const std::vector<SequenceRequest> requests = varied_requests(model.spec.vocabulary);
  RigSettings settings;
  const JobOutcome plain = run_requests(model, settings, requests);
  settings.ranks = 2;
  EXPECT_NE(differing(run_requests(model, settings, requests), plain), std::vector<size_t>());

  settings.plan.reproducible = true;
  settings.ranks = 1;
  const JobOutcome one = run_requests(model, settings, requests);
  expect_same_outcome(one, plain);
  while (++settings.ranks <= 9)
    EXPECT_EQ(differing(run_requests(model, settings, requests), one), std::vector<size_t>())
        << settings.ranks;
}

TEST(ReproducibleRanks, ExpertsGiveTheBitsOfOneRankToo) {
  const TestModel model = fixture_model("qwen3_moe");
  const std::vector<SequenceRequest> requests = varied_requests(model.spec.vocabulary);
  RigSettings settings;
  const JobOutcome plain = run_requests(model, settings, requests);
  settings.plan.reproducible = true;
  const JobOutcome one = run_requests(model, settings, requests);
  expect_same_outcome(one, plain);
  for (const int ranks : {2, 3, 5}) {
    settings.ranks = ranks;
    EXPECT_EQ(differing(run_requests(model, settings, requests), one), std::vector<size_t>()) << ranks;
  }
}

}  // namespace
}  // namespace infer_dist::engine
