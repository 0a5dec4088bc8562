#include "tests/models/read_family.h"
#include "tests/support/errors.h"

namespace infer_dist::models {
namespace {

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
      {"gpt_neox", R"(["GPTNeoXForCausalLM"], "auto_map": {"a": "b"})"},
      {"smollm3", R"(["SmolLM3ForCausalLM"], "auto_map": {"a": "b"})"},
      {"qwen3_moe", "null"}};
  for (const auto& [family, value] : accepted)
    EXPECT_EQ(read_family(family, fmt::format(R"("architectures": {})", value)).family, family);
}

TEST(ReadConfig, ReadsOrRefusesModelOptsFile) {
  const auto with = [](std::string_view algorithm) {
    return read_model_spec(R"({"model_type": "llama"})",
                           fmt::format(R"({{"quantization": {{"quant_algo": {}}}}})", algorithm));
  };
  EXPECT_TRUE(with(R"("FP8")").quantization);
  EXPECT_FALSE(with("null").quantization);
  EXPECT_TRUE(read_family("llama", R"("quantization_config": {"quant_algo": "FP8"})").quantization);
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
    return read_family("llama", fields).quantization.value().group;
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
                 "max_window_layers must be an integer from 0 to 2147483647, not -1");
  expect_refused("phi3", R"("rope_scaling": {"type": "linear", "factor": 2})", R"(type is "linear")");
  expect_refused("phi3", R"("rope_scaling": {"type": "longrope", "short_factor": [1]})",
                 "a list of 48 numbers");
  for (const char* share : {"1.5", "0.001", "0.1"})
    expect_refused("phi3", std::string(R"("partial_rotary_factor": )") + share, "an even part");
  expect_refused("bloom", R"("apply_residual_connection_post_layernorm": true)", "post_layernorm is true");
  expect_refused("bloom", R"("slow_but_exact": true, "pretraining_tp": 2)", "slow_but_exact is true");
  expect_refused("bloom", R"("n_head": 7)", "n_head is 7");
  expect_refused("gpt_neox", R"("rotary_pct": 0.1)", "rotary_pct is 0.1");
  expect_refused("gpt_neox", R"("head_dim": 64)", "head_dim is 64");
  expect_refused("gpt_neox", R"("hidden_size": 576)", "even head size");
  expect_refused("gpt_neox", R"("rope_scaling": {"type": "yarn", "factor": 2})",
                 "these are: default, linear");
  expect_refused("olmo3", R"("rope_theta": 10000)", "rope_theta is 10000");
  expect_refused("olmo3", R"("original_max_position_embeddings": 8)",
                 "original_max_position_embeddings is 8");
  expect_refused("olmo3", R"("rope_scaling": {"type": "yarn", "factor": 2, "truncate": false})",
                 "truncate is false");
  expect_refused("granite", R"("logits_scaling": 0)", "logits_scaling must be a number above zero, not 0");
  expect_refused("smollm3", R"("no_rope_layers": [1, 0])", "an entry for each layer");
}

TEST(ReadConfig, RefusesValuesOfTheWrongKindOrSize) {
  expect_refused("llama", R"("hidden_size": "64")",
                 R"(hidden_size must be an integer from 1 to 16777216, not the text "64")");
  expect_refused("llama", R"("vocab_size": 1.5)",
                 "vocab_size must be an integer from 1 to 16777216, not 1.5");
  expect_refused("llama", R"("vocab_size": 4294967297)",
                 "vocab_size must be an integer from 1 to 16777216, not 4294967297");
  expect_refused("llama", R"("num_attention_heads": 0)",
                 "num_attention_heads must be an integer from 1 to 4096, not 0");
  expect_refused("llama", R"("num_hidden_layers": 1000000)",
                 "num_hidden_layers must be an integer from 1 to 1024, not 1000000");
  expect_refused("llama", R"("rms_norm_eps": -1)", "rms_norm_eps must be a number above zero, not -1");
  expect_refused("llama", R"("mlp_bias": 1)", "mlp_bias must be true or false, not 1");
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
  EXPECT_THAT([] { read_model_spec("{"); }, throws_naming<InputError>("invalid JSON"));
  EXPECT_THAT([] { read_model_spec("[]"); }, throws_naming<InputError>("must be a JSON object"));
  EXPECT_THAT([] { read_model_spec("{}"); }, throws_naming<InputError>("model_type is missing"));
  EXPECT_THAT([] { read_model_spec(std::string(1000000, '[')); },
              throws_naming<InputError>("nested more than"));
}

}  // namespace
}  // namespace infer_dist::models
