#include <cmath>
#include <nlohmann/json.hpp>

#include "core/base/file.h"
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

// A mistake that the tests above could not see would make them worthless for its feature.
class FixtureShows : public testing::Test {
 protected:
  void use(const std::string& fixture) {
    model_ = fixture_model(fixture);
    cases_ = expected_cases(fixture);
    EXPECT_LT(largest_error(model_), 1e-3) << fixture;
  }

  template <std::invocable<DecoderSpec&> Mistake>
  void shows(const char* what, const Mistake& mistake) const {
    TestModel wrong = model_;
    mistake(wrong.spec);
    EXPECT_GT(largest_error(wrong), 50e-3) << wrong.spec.family << ": " << what;
  }

  void shows(const char* what, void (*mistake)(LayerSpec&)) const {
    shows(what, [&](DecoderSpec& spec) { std::ranges::for_each(spec.layers, mistake); });
  }

  void shows_the_window() const {
    shows("a key more", [](LayerSpec& layer) { layer.window += layer.window > 0 ? 1 : 0; });
    shows("a key less", [](LayerSpec& layer) { layer.window -= layer.window > 0 ? 1 : 0; });
  }

  void shows_the_magnitude() const {
    shows("no attention factor", [](LayerSpec& layer) { layer.rotary.magnitude = 1; });
  }

  void shows_the_head_norms() const {
    shows("no query norm", [](LayerSpec& layer) { layer.query_norm.clear(); });
    shows("no key norm", [](LayerSpec& layer) { layer.key_norm.clear(); });
    shows("swapped norms", [](LayerSpec& layer) { std::swap(layer.query_norm, layer.key_norm); });
  }

  void shows_what_gemmas_share() const {
    shows_the_window();
    shows("no 1 + weight", [](DecoderSpec& spec) { spec.norm_weight_offset = 0; });
    shows("no embedding scale", [](DecoderSpec& spec) { spec.embedding_scale = 1; });
    shows("no norm after attention", [](LayerSpec& layer) { layer.attention_output_norm.clear(); });
    shows("no norm after the MLP", [](LayerSpec& layer) { layer.mlp_output_norm.clear(); });
    shows("no query_pre_attn_scalar", [](DecoderSpec& spec) {
      for (LayerSpec& layer : spec.layers)
        layer.attention_scale = 1 / std::sqrt(static_cast<float>(spec.head_size));
    });
  }

  void shows_yarn() const {
    shows_the_magnitude();
    shows("unscaled frequencies", [](LayerSpec& layer) {
      for (size_t pair = 0; pair < 8; ++pair)
        layer.rotary.frequencies.at(pair) = std::pow(500.F, pair / -8.F);
    });
  }

 private:
  // Of the scores of the prompts of 5 to 70 tokens, which reach past every window and original length.
  double largest_error(const TestModel& model) const {
    std::vector<SequenceRequest> requests;
    for (size_t id = 1; id < 5; ++id) {
      requests.push_back({.prompt = cases_[id].at("prompt").get<std::vector<int32_t>>(),
                          .max_tokens = static_cast<int32_t>(cases_[id].at("greedy").size()),
                          .top_logprobs = 0,
                          .score_from = 1});
    }
    double largest = 0;
    size_t id = 1;
    const JobOutcome outcome = run_requests(model, {}, requests);
    for (const SequenceUpdate& actual : outcome.sequences) {
      const auto expected = cases_[id++].at("prompt_logprobs").get<std::vector<double>>();
      for (size_t i = 0; i < expected.size(); ++i)
        largest = std::max(largest, std::abs(actual.prompt_scores.at(i).logprob - expected[i]));
    }
    return largest;
  }

  TestModel model_;
  nlohmann::json cases_;
};

TEST_F(FixtureShows, Mistral) {
  use("mistral");
  shows_the_window();
}

TEST_F(FixtureShows, Qwen2) {
  use("qwen2");
  shows_the_window();
  shows_yarn();
  shows("no key bias", [](LayerSpec& layer) { layer.key.bias = false; });
  shows("a window on all layers", [](DecoderSpec& spec) { spec.layers[0].window = spec.layers[1].window; });
}

TEST_F(FixtureShows, Qwen3) {
  use("qwen3");
  shows_the_head_norms();
  shows_yarn();
}

TEST_F(FixtureShows, Gemma2) {
  use("gemma2");
  shows_what_gemmas_share();
  shows("no cap on scores", [](DecoderSpec& spec) { spec.attention_soft_cap = 0; });
  shows("no cap on logits", [](DecoderSpec& spec) { spec.logit_soft_cap = 0; });
}

TEST_F(FixtureShows, Gemma3) {
  for (const char* fixture : {"gemma3", "gemma3_multimodal"}) {
    use(fixture);
    shows_what_gemmas_share();
    shows_the_head_norms();
    shows("no scaling of the global layer", [](DecoderSpec& spec) {
      for (float& frequency : spec.layers[1].rotary.frequencies) frequency *= 8;
    });
    shows("scaling of a local layer", [](DecoderSpec& spec) {
      for (float& frequency : spec.layers[2].rotary.frequencies) frequency /= 8;
    });
  }
}

TEST_F(FixtureShows, Phi3) {
  use("phi3");
  shows_the_window();
  shows("swapped gate", [](LayerSpec& layer) { std::swap(*layer.gate, layer.up); });
}

TEST_F(FixtureShows, LongRope) {
  use("phi3_longrope");
  shows_the_magnitude();
  shows("only short factors", [](LayerSpec& layer) { layer.rotary.long_frequencies.clear(); });
  shows("only long factors",
        [](LayerSpec& layer) { layer.rotary.frequencies = layer.rotary.long_frequencies; });
}

TEST_F(FixtureShows, Experts) {
  for (const char* name : {"qwen3_moe", "qwen3_moe_stacked", "mixtral"}) {
    use(name);
    shows("an expert less", [](DecoderSpec& spec) { --spec.mixture.chosen; });
    shows("the other softmax",
          [](DecoderSpec& spec) { spec.mixture.among_chosen = !spec.mixture.among_chosen; });
  }
  shows("swapped gate", [](DecoderSpec& spec) { std::swap(spec.mixture.gate, spec.mixture.up); });
  shows_the_window();
}

TEST_F(FixtureShows, Bloom) {
  use("bloom");
  shows("no ALiBi", [](DecoderSpec& spec) { spec.alibi_slopes.clear(); });
  shows("slopes in falling order",
        [](DecoderSpec& spec) { std::ranges::sort(spec.alibi_slopes, std::greater<>()); });
  shows("no norm of the embedding", [](DecoderSpec& spec) { spec.embedding_norm.clear(); });
}

}  // namespace
}  // namespace infer_dist
