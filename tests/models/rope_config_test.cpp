#include "models/rope_config.h"

#include <gmock/gmock.h>

#include "core/ops/rope.h"
#include "tests/models/read_family.h"

namespace infer_dist::models {
namespace {

void expect_frequencies(const std::string& fields, const std::vector<float>& expected) {
  SCOPED_TRACE(fields);
  const ModelSpec spec =
      read_family("llama", R"("head_dim": 16, "max_position_embeddings": 131072, )" + fields);
  EXPECT_THAT(frequencies_of(spec, 31), testing::Pointwise(testing::FloatEq(), expected));
}

void expect_in_each_spelling(const std::string& type, const std::string& settings,
                             const std::vector<float>& expected) {
  for (const char* key : {"type", "rope_type"}) {
    expect_frequencies(
        fmt::format(R"("rope_theta": 5e5, "rope_scaling": {{"{}": "{}"{}}})", key, type, settings), expected);
  }
  expect_frequencies(
      fmt::format(R"("rope_scaling": null, "rope_parameters": {{"rope_theta": 5e5, "rope_type": "{}"{}}})",
                  type, settings),
      expected);
}

// The expected values are `LlamaRotaryEmbedding(config).inv_freq` of transformers 5.

TEST(RotaryFrequencies, Unscaled) {
  const std::vector<float> expected = {1.0,           0.193922758,    0.0376060307,   0.00729266508,
                                       0.00141421345, 0.000274248188, 5.31829573e-05, 1.03133852e-05};
  expect_in_each_spelling("default", "", expected);
  expect_frequencies(R"("rope_theta": 500000)", expected);
}

TEST(RotaryFrequencies, Linear) {
  expect_in_each_spelling("linear", R"(, "factor": 4)",
                          {0.25, 0.0484806895, 0.00940150768, 0.00182316627, 0.000353553361, 6.85620471e-05,
                           1.32957393e-05, 2.57834631e-06});
}

TEST(RotaryFrequencies, Llama3KeepsBlendsAndSlows) {
  expect_in_each_spelling(
      "llama3",
      R"(, "factor": 8, "low_freq_factor": 1, "high_freq_factor": 4, "original_max_position_embeddings": 8192)",
      {1.0, 0.193922758, 0.0376060307, 0.00729266508, 0.000524846022, 3.42810235e-05, 6.64786967e-06,
       1.28917316e-06});
}

TEST(RotaryFrequencies, YarnKeepsBlendsAndSlows) {
  const std::string settings = R"(, "factor": 4, "original_max_position_embeddings": 32768)";
  expect_in_each_spelling("yarn", settings,
                          {1, 0.193922758, 0.0376060307, 0.00729266508, 0.00106066011, 0.000137124094,
                           1.32957393e-05, 2.57834631e-06});
  expect_in_each_spelling("yarn", settings + R"(, "beta_fast": 64, "beta_slow": 2, "truncate": false)",
                          {1, 0.193922758, 0.0376060307, 0.00647132751, 0.000752938446, 6.85620471e-05,
                           1.32957393e-05, 2.57834631e-06});
}

TEST(Yarn, HasAnAttentionFactorAndExtendsTheContext) {
  const auto read = [](const char* settings) {
    return read_family("qwen2",
                       fmt::format(R"("rope_scaling": {{"type": "yarn", "factor": 4{}}})", settings));
  };
  const auto magnitude = [&](const char* settings) {
    ModelInfo info{.max_positions = 32768};
    const Config config(fmt::format(R"({{"rope_scaling": {{"type": "yarn", "factor": 4{}}}}})", settings));
    return read_rope(config, 128, info).magnitude;
  };
  EXPECT_FLOAT_EQ(magnitude(""), 1.13862944F);
  EXPECT_FLOAT_EQ(magnitude(R"(, "mscale": 2)"), 1.13862944F);
  EXPECT_FLOAT_EQ(magnitude(R"(, "mscale": 2, "mscale_all_dim": 1)"), 1.12175114F);
  EXPECT_EQ(magnitude(R"(, "attention_factor": 1)"), 1);
  EXPECT_EQ(read("").max_positions, 131072);
  EXPECT_EQ(read(R"(, "original_max_position_embeddings": 1024)").max_positions, 32768);
}

TEST(LongRope, HasThreeNamesInPhi3AndTakesItsLengthFromTheTop) {
  for (const char* type : {"longrope", "su", "yarn"}) {
    const ModelSpec spec = read_family(
        "phi3", fmt::format(R"("head_dim": 8, "partial_rotary_factor": 0.5, "max_position_embeddings": 131072,
          "rope_scaling": {{"type": "{}", "short_factor": [1, 2], "long_factor": [4, 8],
                           "original_max_position_embeddings": 7}})",
                            type));
    const Graph graph = graph_of_layer(spec, 0);
    EXPECT_THAT(constant_of(graph, ".frequencies"), testing::Pointwise(testing::FloatEq(), {1.F, 0.005F}));
    EXPECT_THAT(constant_of(graph, ".long_frequencies"),
                testing::Pointwise(testing::FloatEq(), {0.25F, 0.00125F}));
    EXPECT_FLOAT_EQ(ops_of<op::Rope>(graph).at(0).magnitude, 1.19023807F);
    EXPECT_EQ(spec.short_context, 4096);
  }
}

TEST(RotaryFrequencies, Gemma3ScalesOnlyItsGlobalLayersInEitherSpelling) {
  const auto llama_with = [](const char* fields) {
    return frequencies_of(read_family("llama", std::string(R"("head_dim": 256, )") + fields), 0);
  };
  for (
      const char* fields :
      {R"("rope_theta": 7e5, "rope_local_base_freq": 500, "rope_scaling": {"rope_type": "linear", "factor": 8})",
       R"("rope_parameters": {"full_attention": {"rope_type": "linear", "factor": 8, "rope_theta": 7e5},
                               "sliding_attention": {"rope_type": "default", "rope_theta": 500}})"}) {
    const ModelSpec spec = read_family("gemma3_text", fields);
    EXPECT_EQ(frequencies_of(spec, 4), llama_with(R"("rope_theta": 500)"));
    EXPECT_EQ(frequencies_of(spec, 5),
              llama_with(R"("rope_theta": 7e5, "rope_scaling": {"type": "linear", "factor": 8})"));
  }
  EXPECT_EQ(frequencies_of(read_family("gemma3"), 4), llama_with(R"("rope_theta": 1e4)"));
  EXPECT_EQ(frequencies_of(read_family("gemma3"), 5), llama_with(R"("rope_theta": 1e6)"));
}

TEST(RotaryFrequencies, GptNeoXHasItsOwnKeysAndLeavesTheRestOfAHeadUnrotated) {
  const auto frequencies = [](const char* fields) {
    return frequencies_of(read_family("gpt_neox", fmt::format(R"("hidden_size": 512, {})", fields)), 0);
  };
  EXPECT_THAT(frequencies(R"("rope_scaling": null)"), testing::ElementsAre(1, 0, 0, 0));
  for (const char* fields : {R"("rotary_pct": 0.5, "rotary_emb_base": 16, "rope_theta": 9)",
                             R"("rope_parameters": {"partial_rotary_factor": 0.5, "rope_theta": 16})"})
    EXPECT_THAT(frequencies(fields), testing::ElementsAre(1, 0.25, 0, 0));
}

TEST(RotaryFrequencies, Olmo3ScalesOnlyItsFullAttentionLayers) {
  // As the published configs have it.
  const std::string fields = R"("max_position_embeddings": 65536, "rope_theta": 500000, "rope_scaling":
      {"rope_type": "yarn", "factor": 8, "original_max_position_embeddings": 8192})";
  const ModelSpec spec = read_family("olmo3", fields);
  EXPECT_EQ(frequencies_of(spec, 2), frequencies_of(read_family("llama", R"("rope_theta": 5e5)"), 0));
  EXPECT_EQ(frequencies_of(spec, 3), frequencies_of(read_family("llama", fields), 0));
}

TEST(RotaryFrequencies, SmolLm3HasNoneInEveryFourthLayerOrWhereItsListSays) {
  const ModelSpec usual = read_family("smollm3");
  EXPECT_EQ(frequencies_of(usual, 2), frequencies_of(read_family("llama", R"("rope_theta": 2e6)"), 0));
  EXPECT_THAT(frequencies_of(usual, 3), testing::IsEmpty());
  const ModelSpec listed = read_family("smollm3", R"("num_hidden_layers": 2, "no_rope_layers": [0, 1])");
  EXPECT_THAT(frequencies_of(listed, 0), testing::IsEmpty());
  EXPECT_EQ(frequencies_of(listed, 1), frequencies_of(usual, 0));
}

TEST(ReadConfig, NamesRotaryKeysThatHaveNoEffect) {
  constexpr std::string_view yarn = R"("rope_scaling": {"rope_type": "yarn", "factor": 4, "beta_fast": 16)";
  EXPECT_THAT(read_family("qwen3", fmt::format("{}}}", yarn)).warnings, testing::IsEmpty());
  EXPECT_THAT(read_family("qwen3", fmt::format(R"({}, "attn_factor": 0.9}})", yarn)).warnings,
              testing::ElementsAre(testing::HasSubstr("rope_scaling.attn_factor")));
}

}  // namespace
}  // namespace infer_dist::models
