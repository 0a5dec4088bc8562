#include "models/decoder_spec.h"
#include "tests/support/errors.h"

namespace infer_dist {
namespace {

DecoderSpec read_family(const std::string& family, const std::string& fields = "") {
  return read_decoder_spec(
      fmt::format(R"({{"model_type": "{}"{}{}}})", family, fields.empty() ? "" : ", ", fields));
}

void expect_frequencies(const std::string& fields, const std::vector<float>& expected) {
  SCOPED_TRACE(fields);
  const DecoderSpec spec =
      read_family("llama", R"("head_dim": 16, "max_position_embeddings": 131072, )" + fields);
  EXPECT_THAT(spec.layers.back().rotary_frequencies, testing::Pointwise(testing::FloatEq(), expected));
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

// The expected values are `LlamaRotaryEmbedding(config).inv_freq` of transformers 5.17.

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

// Vocabulary, hidden size, MLP width, layers, query heads, KV heads, head size and positions.
std::vector<int64_t> sizes_of(const DecoderSpec& spec) {
  return {spec.vocabulary,  spec.hidden_size, spec.mlp_width, std::ssize(spec.layers),
          spec.query_heads, spec.kv_heads,    spec.head_size, spec.max_positions};
}

TEST(ReadConfig, LlamaHasTransformersDefaults) {
  const DecoderSpec spec =
      read_family("llama", R"("num_key_value_heads": null, "quantization_config": null)");
  EXPECT_THAT(sizes_of(spec), testing::ElementsAre(32000, 4096, 11008, 32, 32, 32, 128, 2048));
  EXPECT_EQ(spec.norm.epsilon, 1e-6F);
  EXPECT_EQ(spec.activation.function, op::Activation::Function::silu);
  EXPECT_EQ(spec.head, "lm_head");
  EXPECT_FALSE(spec.layers[0].query.bias || spec.layers[0].up.bias);
  EXPECT_FLOAT_EQ(spec.layers[0].rotary_frequencies.at(32), 0.01F);
  EXPECT_EQ(spec.dtype, std::nullopt);
}

TEST(ReadConfig, Gpt2HasTransformersDefaults) {
  const DecoderSpec spec = read_family("gpt2");
  EXPECT_THAT(sizes_of(spec), testing::ElementsAre(50257, 768, 3072, 12, 12, 12, 64, 1024));
  EXPECT_EQ(spec.norm.epsilon, 1e-5F);
  EXPECT_EQ(spec.activation.function, op::Activation::Function::gelu_tanh);
  EXPECT_EQ(spec.head, "");
}

TEST(ReadConfig, Gpt2ScalesAttentionAsAsked) {
  const auto fourth_scale = [](const char* fields) {
    return read_family("gpt2", fields).layers[3].attention_scale;
  };
  EXPECT_EQ(fourth_scale(""), 0.125F);
  EXPECT_EQ(fourth_scale(R"("scale_attn_weights": false)"), 1);
  EXPECT_EQ(fourth_scale(R"("scale_attn_by_inverse_layer_idx": true)"), 0.03125F);
}

TEST(ReadConfig, TakesTheTypeUnderEitherName) {
  EXPECT_EQ(read_family("llama", R"("torch_dtype": "float16")").dtype, DType::float16);
  EXPECT_EQ(read_family("llama", R"("torch_dtype": "float16", "dtype": "bfloat16")").dtype, DType::bfloat16);
}

void expect_refused(const char* family, const char* fields, const char* reason) {
  EXPECT_THAT([&] { read_family(family, fields); }, throws_naming<InputError>("config.json", reason))
      << fields;
}

TEST(ReadConfig, RefusesWhatIsNotSupportedByName) {
  expect_refused("mamba", "", R"(model_type is "mamba", which is not supported; these are: gpt2, llama)");
  expect_refused("llama", R"("hidden_act": "mish")", R"(hidden_act is "mish")");
  expect_refused("gpt2", R"("activation_function": "a\nb")", R"(activation_function is "a\x0ab")");
  expect_refused("gpt2", R"("add_cross_attention": true)", "add_cross_attention is true");
  expect_refused("llama", R"("quantization_config": {"bits": 4})", "quantization_config");
  expect_refused("llama", R"("rope_scaling": {"type": "dynamic"})", R"(rope_scaling.type is "dynamic")");
  expect_refused("llama", R"("rope_parameters": {"rope_type": "new"})",
                 R"(rope_parameters.rope_type is "new")");
  expect_refused("llama", R"("partial_rotary_factor": 0.5)", "partial_rotary_factor is 0.5");
  expect_refused("llama", R"("rope_parameters": {"partial_rotary_factor": 0.5})",
                 "partial_rotary_factor is 0.5");
}

TEST(ReadConfig, RefusesValuesOfTheWrongKindOrSize) {
  expect_refused("llama", R"("hidden_size": "64")", R"(hidden_size is "64", but must be a whole number)");
  expect_refused("llama", R"("vocab_size": 1.5)", "vocab_size is 1.5");
  expect_refused("llama", R"("vocab_size": 4294967297)", "vocab_size is 4294967297");
  expect_refused("llama", R"("num_attention_heads": 0)", "num_attention_heads is 0");
  expect_refused("llama", R"("num_hidden_layers": 1000000)", "num_hidden_layers is 1000000");
  expect_refused("llama", R"("rms_norm_eps": -1)", "rms_norm_eps is -1");
  expect_refused("llama", R"("mlp_bias": 1)", "mlp_bias is 1, but must be true or false");
  expect_refused("llama", R"("hidden_act": [])", "must be a string");
  expect_refused("llama", R"("rope_scaling": 2)", "must be an object");
  expect_refused("llama", R"("rope_scaling": {"type": "linear"})", "rope_scaling.factor is missing");
}

TEST(ReadConfig, RefusesSizesThatDoNotFitTogether) {
  expect_refused("llama", R"("num_key_value_heads": 5)", "num_key_value_heads is 5");
  expect_refused("llama", R"("hidden_size": 16)", "must not exceed hidden_size");
  expect_refused("llama", R"("head_dim": 7)", "even head size");
  expect_refused("gpt2", R"("n_head": 7)", "n_head is 7");
}

TEST(ReadConfig, RefusesWhatIsNoConfig) {
  EXPECT_THAT([] { read_decoder_spec("{"); }, throws_naming<InputError>("not valid JSON"));
  EXPECT_THAT([] { read_decoder_spec("[]"); }, throws_naming<InputError>("not a JSON object"));
  EXPECT_THAT([] { read_decoder_spec("{}"); }, throws_naming<InputError>("model_type is missing"));
  EXPECT_THAT([] { read_decoder_spec(std::string(1000000, '[')); }, throws_naming<InputError>("too deeply"));
}

}  // namespace
}  // namespace infer_dist
