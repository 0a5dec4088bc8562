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
  EXPECT_THAT(spec.layers.back().rotary.frequencies, testing::Pointwise(testing::FloatEq(), expected));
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
  const auto magnitude = [&](const char* settings) { return read(settings).layers[0].rotary.magnitude; };
  EXPECT_FLOAT_EQ(magnitude(""), 1.13862944F);
  EXPECT_FLOAT_EQ(magnitude(R"(, "mscale": 2)"), 1.13862944F);
  EXPECT_FLOAT_EQ(magnitude(R"(, "mscale": 2, "mscale_all_dim": 1)"), 1.12175114F);
  EXPECT_EQ(magnitude(R"(, "attention_factor": 1)"), 1);
  EXPECT_EQ(read("").max_positions, 131072);
  EXPECT_EQ(read(R"(, "original_max_position_embeddings": 1024)").max_positions, 32768);
}

TEST(LongRope, HasThreeNamesInPhi3AndTakesItsLengthFromTheTop) {
  for (const char* type : {"longrope", "su", "yarn"}) {
    const DecoderSpec spec = read_family(
        "phi3", fmt::format(R"("head_dim": 8, "partial_rotary_factor": 0.5, "max_position_embeddings": 131072,
          "rope_scaling": {{"type": "{}", "short_factor": [1, 2], "long_factor": [4, 8],
                           "original_max_position_embeddings": 7}})",
                            type));
    const RotarySpec& rotary = spec.layers[0].rotary;
    EXPECT_THAT(rotary.frequencies, testing::Pointwise(testing::FloatEq(), {1.F, 0.005F}));
    EXPECT_THAT(rotary.long_frequencies, testing::Pointwise(testing::FloatEq(), {0.25F, 0.00125F}));
    EXPECT_FLOAT_EQ(rotary.magnitude, 1.19023807F);
    EXPECT_EQ(spec.short_context, 4096);
  }
}

TEST(RotaryFrequencies, Gemma3ScalesOnlyItsGlobalLayersInEitherSpelling) {
  const auto llama_with = [](const char* fields) {
    return read_family("llama", std::string(R"("head_dim": 256, )") + fields).layers[0].rotary.frequencies;
  };
  for (
      const char* fields :
      {R"("rope_theta": 7e5, "rope_local_base_freq": 500, "rope_scaling": {"rope_type": "linear", "factor": 8})",
       R"("rope_parameters": {"full_attention": {"rope_type": "linear", "factor": 8, "rope_theta": 7e5},
                               "sliding_attention": {"rope_type": "default", "rope_theta": 500}})"}) {
    const DecoderSpec spec = read_family("gemma3_text", fields);
    EXPECT_EQ(spec.layers[4].rotary.frequencies, llama_with(R"("rope_theta": 500)"));
    EXPECT_EQ(spec.layers[5].rotary.frequencies,
              llama_with(R"("rope_theta": 7e5, "rope_scaling": {"type": "linear", "factor": 8})"));
  }
  EXPECT_EQ(read_family("gemma3").layers[4].rotary.frequencies, llama_with(R"("rope_theta": 1e4)"));
  EXPECT_EQ(read_family("gemma3").layers[5].rotary.frequencies, llama_with(R"("rope_theta": 1e6)"));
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
  EXPECT_FALSE(spec.tied_head);
  EXPECT_FALSE(spec.layers[0].query.bias || spec.layers[0].up.bias);
  EXPECT_FLOAT_EQ(spec.layers[0].rotary.frequencies.at(32), 0.01F);
  EXPECT_EQ(spec.dtype, std::nullopt);
}

TEST(ReadConfig, Gpt2HasTransformersDefaults) {
  const DecoderSpec spec = read_family("gpt2");
  EXPECT_THAT(sizes_of(spec), testing::ElementsAre(50257, 768, 3072, 12, 12, 12, 64, 1024));
  EXPECT_EQ(spec.norm.epsilon, 1e-5F);
  EXPECT_EQ(spec.activation.function, op::Activation::Function::gelu_tanh);
  EXPECT_TRUE(spec.tied_head);
}

TEST(ReadConfig, Gpt2ScalesAttentionAsAsked) {
  const auto fourth_scale = [](const char* fields) {
    return read_family("gpt2", fields).layers[3].attention_scale;
  };
  EXPECT_EQ(fourth_scale(""), 0.125F);
  EXPECT_EQ(fourth_scale(R"("scale_attn_weights": false)"), 1);
  EXPECT_EQ(fourth_scale(R"("scale_attn_by_inverse_layer_idx": true)"), 0.03125F);
}

// One letter for each layer: w if it has a window.
std::string windows_of(const std::string& family, const std::string& fields) {
  std::string letters;
  for (const LayerSpec& layer : read_family(family, R"("num_hidden_layers": 7, )" + fields).layers)
    letters += layer.window > 0 ? 'w' : '-';
  return letters;
}

TEST(ReadConfig, TheOtherFamiliesHaveTransformersDefaults) {
  using testing::ElementsAre;
  EXPECT_THAT(sizes_of(read_family("mistral")), ElementsAre(32000, 4096, 14336, 32, 32, 8, 128, 131072));
  EXPECT_THAT(sizes_of(read_family("qwen2", R"("hidden_size": 64)")),
              ElementsAre(151936, 64, 22016, 32, 32, 32, 2, 32768));
  EXPECT_THAT(sizes_of(read_family("qwen3", R"("hidden_size": 64)")),
              ElementsAre(151936, 64, 22016, 32, 32, 32, 128, 32768));
  EXPECT_THAT(sizes_of(read_family("gemma2")), ElementsAre(256000, 2304, 9216, 26, 8, 4, 256, 8192));
  for (const char* family : {"gemma3", "gemma3_text"})
    EXPECT_THAT(sizes_of(read_family(family)), ElementsAre(262208, 2304, 9216, 26, 8, 4, 256, 131072));
  EXPECT_THAT(sizes_of(read_family("phi3")), ElementsAre(32064, 3072, 8192, 32, 32, 32, 96, 4096));
  EXPECT_THAT(sizes_of(read_family("bloom")), ElementsAre(250880, 64, 256, 2, 8, 8, 8, 2048));
  EXPECT_EQ(read_family("phi3").norm.epsilon, 1e-5F);
  EXPECT_EQ(read_family("mistral").layers[0].window, 4096);
  EXPECT_EQ(read_family("gemma2").attention_soft_cap, 50);
  EXPECT_EQ(read_family("gemma2").logit_soft_cap, 30);
  EXPECT_EQ(read_family("gemma3").logit_soft_cap, 0);
}

TEST(ReadConfig, SomeNullsAreNotTheDefault) {
  EXPECT_EQ(windows_of("mistral", R"("sliding_window": null)"), "-------");
  EXPECT_EQ(read_family("mistral", R"("num_key_value_heads": null)").kv_heads, 32);
  const DecoderSpec gemma =
      read_family("gemma2", R"("attn_logit_softcapping": null, "final_logit_softcapping": null)");
  EXPECT_EQ(gemma.attention_soft_cap, 0);
  EXPECT_EQ(gemma.logit_soft_cap, 0);
}

TEST(ReadConfig, WindowsGoToTheLayersThatTransformersGivesThem) {
  EXPECT_EQ(windows_of("qwen2", R"("sliding_window": 9, "max_window_layers": 2)"), "-------");
  EXPECT_EQ(windows_of("qwen2", R"("use_sliding_window": true, "max_window_layers": 2)"), "--wwwww");
  EXPECT_EQ(windows_of("qwen3", R"("use_sliding_window": true, "max_window_layers": 0)"), "wwwwwww");
  EXPECT_EQ(windows_of("gemma2", R"("sliding_window": 9)"), "w-w-w-w");
  EXPECT_EQ(windows_of("gemma3_text", R"("sliding_window": 9)"), "wwwww-w");
  EXPECT_EQ(windows_of("gemma3_text", R"("sliding_window_pattern": 3)"), "ww-ww-w");
  EXPECT_EQ(windows_of("phi3", R"("sliding_window": 4095)"), "wwwwwww");
  EXPECT_EQ(windows_of("phi3", R"("sliding_window": 4096)"), "-------");  // the whole context
  EXPECT_EQ(windows_of("llama", R"("sliding_window": 9)"), "-------");
  const std::string listed =
      R"("use_sliding_window": true, "layer_types": ["full_attention", "sliding_attention",
      "sliding_attention", "full_attention", "full_attention", "full_attention", "sliding_attention"])";
  for (const char* family : {"mistral", "ministral", "qwen2", "qwen3", "gemma2", "gemma3_text"})
    EXPECT_EQ(windows_of(family, listed), "-ww---w") << family;
}

TEST(ReadConfig, ExpertsAreCountedUnderEitherName) {
  for (const char* family : {"mixtral", "qwen3_moe"}) {
    EXPECT_EQ(read_family(family, R"("num_experts": 9)").mixture.experts, 9);
    EXPECT_EQ(read_family(family, R"("num_local_experts": 10)").mixture.experts, 10);
    EXPECT_THAT([&] { read_family(family, R"("num_experts": 1)"); },
                throws_naming<InputError>("num_experts_per_tok"));
    EXPECT_THAT([&] { read_family(family, R"("num_experts": 1025)"); }, throws_naming<InputError>("1024"));
  }
  EXPECT_THAT([] { read_family("qwen3_moe", R"("mlp_only_layers": [-1])"); },
              throws_naming<InputError>("mlp_only_layers"));
  const DecoderSpec mixtral = read_family("mixtral");
  EXPECT_FLOAT_EQ(mixtral.layers[0].rotary.frequencies[32], 1e-3);
  EXPECT_FLOAT_EQ(mixtral.norm.epsilon, 1e-5);
  EXPECT_EQ(mixtral.layers[0].window, 0);
}

TEST(ReadConfig, BloomTakesTheNamesOfItsPublishedConfigs) {
  EXPECT_THAT(
      sizes_of(read_family(
          "bloom", R"("n_embed": 1024, "num_attention_heads": 16, "n_layer": 24, "seq_length": 4096)")),
      testing::ElementsAre(250880, 1024, 4096, 24, 16, 16, 64, 4096));
}

TEST(ReadConfig, TakesTheTypeUnderEitherName) {
  EXPECT_EQ(read_family("llama", R"("torch_dtype": "float16")").dtype, DType::float16);
  EXPECT_EQ(read_family("llama", R"("torch_dtype": "float16", "dtype": "bfloat16")").dtype, DType::bfloat16);
}

void expect_refused(const char* family, const std::string& fields, const char* reason) {
  EXPECT_THAT([&] { read_family(family, fields); }, throws_naming<InputError>("config.json", reason))
      << fields;
}

TEST(ReadConfig, RefusesArchitecturesThatDoNotGenerate) {
  for (const char* name : {"Qwen3ForSequenceClassification", "Qwen3ForRewardModel", "Qwen3ForCausalLMEagle3"})
    expect_refused("qwen3", fmt::format(R"("architectures": ["{}"])", name), name);
  expect_refused("llama", R"("architectures": ["OwnForCausalLM"], "auto_map": {"a": "b"})", "OwnForCausalLM");
  const std::pair<const char*, const char*> accepted[] = {
      {"llama", R"(["LLaMAForCausalLM"], "auto_map": {"a": "b"})"},
      {"mistral", R"(["LlamaForCausalLM"])"},
      {"gemma3_text", R"(["Gemma3ForCausalLM"], "auto_map": {"a": "b"})"},
      {"gemma3", R"(["Gemma3ForConditionalGeneration"])"},
      {"gpt2", R"(["GPT2LMHeadModel"])"},
      {"bloom", R"(["BloomModel"])"},
      {"qwen3_moe", "null"}};
  for (const auto& [family, value] : accepted)
    EXPECT_EQ(read_family(family, fmt::format(R"("architectures": {})", value)).family, family);
}

TEST(ReadConfig, NamesRotaryKeysThatHaveNoEffect) {
  constexpr std::string_view yarn = R"("rope_scaling": {"rope_type": "yarn", "factor": 4, "beta_fast": 16)";
  EXPECT_THAT(read_family("qwen3", fmt::format("{}}}", yarn)).warnings, testing::IsEmpty());
  EXPECT_THAT(read_family("qwen3", fmt::format(R"({}, "attn_factor": 0.9}})", yarn)).warnings,
              testing::ElementsAre(testing::HasSubstr("rope_scaling.attn_factor")));
}

TEST(ReadConfig, ReadsOrRefusesModelOptsFile) {
  const auto with = [](std::string_view algorithm) {
    return read_decoder_spec(R"({"model_type": "llama"})",
                             fmt::format(R"({{"quantization": {{"quant_algo": {}}}}})", algorithm));
  };
  EXPECT_TRUE(with(R"("FP8")").quantization);
  EXPECT_FALSE(with("null").quantization);
  EXPECT_THAT([&] { with(R"("NVFP4")"); }, throws_naming<InputError>("hf_quant_config.json", "NVFP4"));
}

TEST(ReadConfig, TakesFloat8AndRefusesOtherQuantizationByName) {
  const auto compressed = [](const std::string& weights, const std::string& more = "",
                             const std::string& activations = R"({"type": "float"})") {
    return fmt::format(
        R"("quantization_config": {{"quant_method": "compressed-tensors", "format": "float-quantized", )"
        R"("config_groups": {{"g": {{"weights": {{"type": "float", "strategy": "tensor"{}}}, "input_activations": {}}}}}{}}})",
        weights, activations, more);
  };
  const auto block_of = [](const std::string& fields) {
    return read_family("llama", fields).quantization.value().block;
  };
  EXPECT_EQ(block_of(compressed("")), 0);
  EXPECT_EQ(block_of(compressed(R"(, "strategy": "block", "block_structure": [128, 128])")), 128);
  EXPECT_EQ(block_of(R"("quantization_config": {"quant_method": "fp8", "activation_scheme": "static"})"), 0);

  expect_refused("llama", R"("quantization_config": {"quant_method": "gptq"})", R"(quant_method is "gptq")");
  expect_refused("llama", R"("quantization_config": {"quant_method": "fp8", "fmt": "e5m2"})",
                 R"(fmt is "e5m2")");
  expect_refused("llama", R"("quantization_config": {"quant_method": "fp8", "weight_block_size": [1, 32]})",
                 "weight_block_size");
  expect_refused("llama", compressed(R"(, "type": "int")"), R"(g.weights.type is "int")");
  expect_refused("llama", compressed(R"(, "num_bits": 4)"), "num_bits is 4");
  expect_refused("llama", compressed(R"(, "symmetric": false)"), "symmetric is false");
  expect_refused("llama", compressed(R"(, "strategy": "group")"), R"(strategy is "group")");
  expect_refused("llama", compressed("", "", "null"), "input_activations is missing");
  expect_refused("llama", compressed("", R"(, "format": "pack-quantized")"), R"(format is "pack-quantized")");
  expect_refused("llama", compressed("", R"(, "sparsity_config": {"format": "sparse-24-bitmask"})"),
                 "sparse-24");
  expect_refused("llama", compressed("", R"(, "transform_config": {"config_groups": 1})"),
                 "transform_config");
}

TEST(ReadConfig, RefusesWhatIsNotSupportedByName) {
  expect_refused("mamba", "", R"(model_type is "mamba", which is not supported; these are: bloom, gemma2)");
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

TEST(ReadConfig, RefusesWhatWouldChangeAFamilysLogitsByName) {
  expect_refused("qwen3", R"("is_causal": false)", "is_causal is false");
  expect_refused("mistral", R"("per_layer_config": {"0": {"sliding_window": 3}})", "per_layer_config");
  expect_refused("gemma2", R"("use_bidirectional_attention": true)", "use_bidirectional_attention is true");
  expect_refused("gemma3", R"("text_config": {"use_bidirectional_attention": true})",
                 "text_config.use_bidirectional_attention");
  expect_refused("gemma3", R"("text_config": {"final_logit_softcapping": 30})",
                 "text_config.final_logit_softcapping is 30");
  expect_refused("gemma3_text", R"("attn_logit_softcapping": 50)", "attn_logit_softcapping is 50");
  expect_refused("gemma3_text", R"("rope_scaling": {"rope_type": "yarn"})", "these are: default, linear");
  expect_refused("gemma3_text", R"("rope_parameters": {"rope_theta": 5})", "must hold full_attention");
  expect_refused("gemma3_text",
                 R"("rope_parameters": {"full_attention": {"rope_theta": 5}}, "rope_scaling": {"factor": 2})",
                 "rope_scaling is set");
  expect_refused("qwen2", R"("rope_parameters": {"full_attention": {"rope_theta": 5}})",
                 "rope_parameters.full_attention");
  expect_refused("qwen2", R"("num_hidden_layers": 1, "layer_types": ["chunked_attention"])",
                 R"("chunked_attention")");
  expect_refused("qwen2", R"("num_hidden_layers": 1, "layer_types": ["sliding_attention"])",
                 "gives no window");
  expect_refused("qwen2", R"("layer_types": ["full_attention"])", "a list of 32 strings");
  expect_refused("qwen2", R"("use_sliding_window": true, "max_window_layers": -1)",
                 "max_window_layers is -1");
  expect_refused("phi3", R"("rope_scaling": {"type": "linear", "factor": 2})", R"(type is "linear")");
  expect_refused("phi3", R"("rope_scaling": {"type": "longrope", "short_factor": [1]})",
                 "a list of 48 numbers");
  for (const char* share : {"1.5", "0.001", "0.1"})
    expect_refused("phi3", std::string(R"("partial_rotary_factor": )") + share, "an even part");
  expect_refused("bloom", R"("apply_residual_connection_post_layernorm": true)", "post_layernorm is true");
  expect_refused("bloom", R"("slow_but_exact": true, "pretraining_tp": 2)", "slow_but_exact is true");
  expect_refused("bloom", R"("n_head": 7)", "n_head is 7");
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
  expect_refused("llama", R"("rope_scaling": {"type": "yarn"})", "rope_scaling.factor is missing");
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
