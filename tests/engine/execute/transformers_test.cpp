#include <cmath>
#include <nlohmann/json.hpp>

#include "core/base/file.h"
#include "tests/engine/engine_rig.h"

namespace infer_dist::engine {
namespace {

// A 16-bit type rounds about eight results on a token's way through a layer. The errors add up like a random
// walk, and logits of up to 16 carry them into the log-probabilities.
double logprob_tolerance(DType dtype, size_t layers) {
  if (dtype == DType::float32) return 1e-3;
  const double epsilon = dtype == DType::bfloat16 ? 0x1p-7 : 0x1p-10;
  return epsilon * 16 * std::sqrt(8.0 * static_cast<double>(layers));
}

nlohmann::json expected_cases(const std::string& fixture) {
  return nlohmann::json::parse(read_file("tests/fixtures/models/" + fixture + "/expected.json")).at("cases");
}

class EqualsTransformers : public BackendTest {
 protected:
  static void check(const std::string& name) {
    check_with(name, {});
    if (!GetParam().is_cpu() || GetParam().name != engine_cases().front().name) return;
    check_with(name, {.execution = Execution::replay, .ranks = 2, .stages = 2});
    check_with(name, {.ranks = 3});
    check_with(name, {.plan = {.max_tokens = 29, .max_sequences = 3, .fusions = {}}, .stages = 2});
  }

  static void check_with(const std::string& name, RigSettings settings) {
    SCOPED_TRACE(testing::Message() << settings.ranks << " ranks in " << settings.stages << " stages");
    const nlohmann::json cases = expected_cases(name);
    ASSERT_FALSE(cases.empty());
    std::vector<SequenceRequest> requests;
    for (const nlohmann::json& expected : cases) {
      requests.push_back({.prompt = expected.at("prompt").get<std::vector<int32_t>>(),
                          .max_tokens = static_cast<int32_t>(expected.at("greedy").size()),
                          .sampling = {.temperature = 0},
                          .top_logprobs = 1,
                          .score_from = 1});
    }
    // Copies that score nothing take their prompts from the prefix cache.
    for (size_t id = 0; id < cases.size(); ++id) {
      requests.push_back(requests[id]);
      requests.back().score_from.reset();
    }
    settings.backend = GetParam();
    if (!GetParam().is_cpu()) {
      settings.execution = Execution::replay;
      settings.plan.steps_in_flight = 2;
    }
    const TestModel model = fixture_model(name);
    const JobOutcome outcome = run_requests(model, settings, requests);

    const double tolerance = logprob_tolerance(GetParam().dtype, model.spec.layers.size());
    double total_error = 0;
    double scores = 0;
    for (size_t id = 0; id < cases.size(); ++id) {
      SCOPED_TRACE(testing::Message() << "case " << id);
      const SequenceUpdate& actual = outcome.sequences[id];
      const auto prompt_logprobs = cases[id].at("prompt_logprobs").get<std::vector<double>>();
      ASSERT_EQ(actual.prompt_scores.size(), prompt_logprobs.size());
      for (size_t i = 0; i < prompt_logprobs.size(); ++i) {
        ASSERT_EQ(actual.prompt_scores[i].token, requests[id].prompt[i + 1]);
        ASSERT_NEAR(actual.prompt_scores[i].logprob, prompt_logprobs[i], tolerance) << "prompt token " << i;
        total_error += std::abs(actual.prompt_scores[i].logprob - prompt_logprobs[i]);
        ++scores;
      }
      EXPECT_EQ(actual.finish, FinishReason::length);
      check_continuation(actual.tokens, cases[id], tolerance);
      check_continuation(outcome.sequences[cases.size() + id].tokens, cases[id], tolerance);
    }
    EXPECT_GT(outcome.cached_tokens(), 0);
    // The tolerance is for the worst of hundreds of tokens.
    EXPECT_LT(total_error / scores, tolerance / 5);
  }

  static void check_continuation(const std::vector<ScoredToken>& actual, const nlohmann::json& expected,
                                 double tolerance) {
    const auto tokens = expected.at("greedy").get<std::vector<int32_t>>();
    const auto logprobs = expected.at("greedy_logprobs").get<std::vector<double>>();
    ASSERT_EQ(actual.size(), tokens.size());
    for (size_t i = 0; i < tokens.size(); ++i) {
      ASSERT_NEAR(actual[i].logprob, logprobs[i], tolerance) << "token " << i;
      ASSERT_EQ(actual[i].top.at(0).token, actual[i].token);
      // Rounding may break a near tie the other way, and what follows is then another text.
      if (GetParam().dtype != DType::float32 && actual[i].token != tokens[i]) return;
      ASSERT_EQ(actual[i].token, tokens[i]) << "token " << i;
    }
  }
};

TEST_P(EqualsTransformers, Llama) { check("llama"); }
TEST_P(EqualsTransformers, LlamaWithBiasesAndTiedEmbeddings) { check("llama_linear"); }
TEST_P(EqualsTransformers, Gpt2) { check("gpt2"); }
TEST_P(EqualsTransformers, Mistral) { check("mistral"); }
TEST_P(EqualsTransformers, Qwen2) { check("qwen2"); }
TEST_P(EqualsTransformers, Qwen3) { check("qwen3"); }
TEST_P(EqualsTransformers, Gemma2) { check("gemma2"); }
TEST_P(EqualsTransformers, Gemma3) { check("gemma3"); }
TEST_P(EqualsTransformers, Gemma3OutOfAMultimodalCheckpoint) { check("gemma3_multimodal"); }
TEST_P(EqualsTransformers, Phi3) { check("phi3"); }
TEST_P(EqualsTransformers, Phi3WithLongRopeOnPartOfEachHead) { check("phi3_longrope"); }

TEST_P(EqualsTransformers, LongRopeChangesItsFactorsWhenASequencePassesTheOriginalLength) {
  const TestModel model = fixture_model("phi3_longrope");
  const nlohmann::json expected =
      nlohmann::json::parse(read_file("tests/fixtures/models/phi3_longrope/expected.json")).at("crossing");
  const std::vector<SequenceRequest> requests(
      3, {.prompt = expected.at("prompt").get<std::vector<int32_t>>(),
          .max_tokens = static_cast<int32_t>(expected.at("greedy").size()),
          .sampling = {.temperature = 0},
          .top_logprobs = 1});
  std::vector<RigSettings> variants(3, {.backend = GetParam(), .execution = Execution::replay});
  variants[1].plan.steps_in_flight = 2;
  variants[2].most_drafts = 3;
  variants[2].draft_model = &model;
  if (GetParam().is_cpu()) variants.push_back({.backend = GetParam(), .ranks = 2, .stages = 2});
  for (const RigSettings& settings : variants) {
    for (const SequenceUpdate& sequence : run_requests(model, settings, requests).sequences)
      check_continuation(sequence.tokens, expected,
                         logprob_tolerance(GetParam().dtype, model.spec.layers.size()));
  }
}
TEST_P(EqualsTransformers, Bloom) { check("bloom"); }
TEST_P(EqualsTransformers, GptNeoX) { check("gpt_neox"); }
TEST_P(EqualsTransformers, GptNeoXWithoutParallelBlocks) { check("gpt_neox_sequential"); }
TEST_P(EqualsTransformers, Olmo2) { check("olmo2"); }
TEST_P(EqualsTransformers, Olmo3) { check("olmo3"); }
TEST_P(EqualsTransformers, Granite) { check("granite"); }
TEST_P(EqualsTransformers, SmolLm3) { check("smollm3"); }

// In 16 bits, rounding gives a few tokens other experts. The end-to-end tests bound the mean error instead.
TEST_P(EqualsTransformers, MixturesOfExperts) {
  if (GetParam().dtype != DType::float32) GTEST_SKIP() << "only in float32";
  for (const char* name : {"mixtral", "qwen3_moe", "qwen3_moe_stacked"}) {
    SCOPED_TRACE(name);
    check(name);
  }
  if (GetParam().is_cpu()) check_with("mixtral", {.ranks = 6});
}

INFER_DIST_TEST_ON(EqualsTransformers, backend_cases());

}  // namespace
}  // namespace infer_dist::engine
