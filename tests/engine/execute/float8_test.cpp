#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>

#include "core/base/file.h"
#include "tests/engine/engine_rig.h"

namespace infer_dist::engine {
namespace {

// Of a fixture's prompts, the distances from one of its lists of log-probabilities, in rising order.
std::vector<double> score_errors(const TestModel& model, const RigSettings& settings,
                                 const nlohmann::json& cases, const char* field = "prompt_logprobs") {
  std::vector<SequenceRequest> requests;
  for (const nlohmann::json& expected : cases)
    requests.push_back({.prompt = expected.at("prompt").get<std::vector<int32_t>>(),
                        .max_tokens = 1,
                        .top_logprobs = 0,
                        .score_from = 1});
  const JobOutcome outcome = run_requests(model, settings, requests);
  std::vector<double> errors;
  for (size_t id = 0; id < requests.size(); ++id) {
    size_t token = 0;
    for (const double expected : cases[id].at(field))
      errors.push_back(std::abs(outcome.sequences[id].prompt_scores.at(token++).logprob - expected));
  }
  std::ranges::sort(errors);
  return errors;
}

double mean_of(const std::vector<double>& errors) {
  return std::reduce(errors.begin(), errors.end()) / static_cast<double>(errors.size());
}

class Float8Models : public BackendTest {
 protected:
  static nlohmann::json expected_of(const std::string& fixture) {
    return nlohmann::json::parse(read_file("tests/fixtures/models/" + fixture + "/expected.json"));
  }

  // A last bit can send a value to the next e4m3 number, which the rest of its sequence then shows. Other
  // ranks' scales, or 16 bits, do that to many values. The error is then like that of rounding at all.
  static void check(const std::string& fixture, RigSettings settings, bool rounds_alike = true) {
    SCOPED_TRACE(testing::Message() << fixture << " on " << settings.ranks << " ranks");
    settings.backend = GetParam();
    if (!GetParam().is_cpu()) {
      if (settings.ranks > 1) return;
      settings.execution = Execution::replay;
    }
    const nlohmann::json expected = expected_of(fixture);
    const std::vector<double> errors =
        score_errors(fixture_model(fixture), settings, expected.at("cases"),
                     settings.plan.kv_dtype ? "with_float8_cache" : "prompt_logprobs");
    const double rounding = expected.at("rounding_error");
    EXPECT_LT(mean_of(errors), 1.25 * rounding);
    if (rounds_alike && GetParam().dtype == DType::float32) {
      EXPECT_LT(errors[errors.size() / 2], 1e-4);
    }
  }
};

TEST_P(Float8Models, EqualCompressedTensors) {
  for (const char* fixture : {"float8_channel", "float8_tensor", "float8_block"}) {
    check(fixture, {});
    check(fixture, {.plan = {.max_tokens = 7, .max_sequences = 3, .fusions = {}}});
    check(fixture, {.plan = {.reproducible = true}, .ranks = 5});
    for (const int ranks : {2, 5}) check(fixture, {.ranks = ranks}, false);
  }
  check("float8_block", {.ranks = 3});  // whose shards are whole blocks
}

TEST_P(Float8Models, EqualTransformersWithRoundedKeysAndValues) {
  check("float8_block", {.plan = {.kv_dtype = DType::float8_e4m3, .max_tokens = 20, .max_sequences = 3}});
  check("float8_block", {.plan = {.kv_dtype = DType::float8_e4m3, .reproducible = true}, .ranks = 4});
}

// These sharp models magnify errors. A wrong scale or a misplaced weight costs over a nat.
TEST_P(Float8Models, StayNearTheOriginalsOfEveryFamily) {
  for (const char* fixture :
       {"bloom", "gemma2", "gemma3_multimodal", "gpt2", "llama", "llama_linear", "mixtral", "phi3",
        "qwen3_moe", "qwen3_moe_stacked", "gpt_neox", "olmo2", "olmo3", "granite", "smollm3"}) {
    const RigSettings settings{
        .backend = GetParam(), .execution = Execution::eager, .ranks = GetParam().is_cpu() ? 2 : 1};
    const double error =
        mean_of(score_errors(quantized(fixture_model(fixture)), settings, expected_of(fixture).at("cases")));
    EXPECT_GT(error, 0.01) << fixture;
    EXPECT_LT(error, 0.5) << fixture;
  }
}

INFER_DIST_TEST_ON(Float8Models, engine_cases({DType::bfloat16, DType::float16, DType::float32}));

}  // namespace
}  // namespace infer_dist::engine
