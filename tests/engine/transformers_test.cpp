#include <cmath>
#include <nlohmann/json.hpp>

#include "core/file.h"
#include "tests/engine/engine_rig.h"

namespace infer_dist {
namespace {

// A 16-bit type rounds about eight results on a token's way through a layer. The errors add up like a random
// walk, and logits of up to 16 carry them into the log-probabilities.
double logprob_tolerance(DType dtype, size_t layers) {
  if (dtype == DType::float32) return 1e-3;
  const double epsilon = dtype == DType::bfloat16 ? 0x1p-7 : 0x1p-10;
  return epsilon * 16 * std::sqrt(8.0 * static_cast<double>(layers));
}

class EqualsTransformers : public BackendTest {
 protected:
  static void check(const std::string& name) {
    const nlohmann::json cases =
        nlohmann::json::parse(read_file("tests/fixtures/models/" + name + "/expected.json")).at("cases");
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
    RigSettings settings{.backend = GetParam()};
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

INFER_DIST_TEST_ON(EqualsTransformers, backend_cases());

}  // namespace
}  // namespace infer_dist
