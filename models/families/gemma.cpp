#include <cmath>

#include "models/blocks/parts.h"
#include "models/blocks/rotary.h"
#include "models/families/families.h"

namespace infer_dist {
namespace {

// One layer in each `period` sees all keys, and the others have a window.
DecoderSpec describe_any_gemma(const Config& config, int32_t vocabulary, int32_t max_positions,
                               int32_t period) {
  DecoderSpec spec = read_llama_layout(config, {.vocabulary = vocabulary,
                                                .hidden_size = 2304,
                                                .mlp_width = 9216,
                                                .layers = 26,
                                                .query_heads = 8,
                                                .kv_heads = 4,
                                                .head_size = 256,
                                                .max_positions = max_positions,
                                                .activation_key = "hidden_activation",
                                                .activation = "gelu_pytorch_tanh",
                                                .tied_head = true});
  spec.norm_weight_offset = 1;
  spec.embedding_scale = std::sqrt(static_cast<float>(spec.hidden_size));
  read_attention_biases(config, spec);
  assign_windows(config, spec, read_window(config, 4096),
                 [&](int32_t layer) { return (layer + 1) % period != 0; });
  for (size_t index = 0; index < spec.layers.size(); ++index) {
    LayerSpec& layer = spec.layers[index];
    layer.attention_scale = static_cast<float>(1 / std::sqrt(config.positive("query_pre_attn_scalar", 256)));
    layer.attention_output_norm = module_of_layer(index, "post_attention_layernorm");
    layer.mlp_norm = module_of_layer(index, "pre_feedforward_layernorm");
    layer.mlp_output_norm = module_of_layer(index, "post_feedforward_layernorm");
  }
  return spec;
}

float read_soft_cap(const Config& config, const std::string& key, double fallback) {
  return config.is_null(key) ? 0 : static_cast<float>(config.positive(key, fallback));
}

// Layers with a window have a base of their own, and `rope_scaling` is only for the others.
void add_gemma3_rotary(const Config& config, DecoderSpec& spec) {
  const RotaryTypes types = {{"default", RotaryScaling::none}, {"linear", RotaryScaling::linear}};
  RotarySource global{config.object("rope_scaling"), config.positive("rope_theta", 1e6), types};
  RotarySource local{std::nullopt, config.positive("rope_local_base_freq", 1e4), types};
  if (const std::optional<Config> by_layer_type = config.object("rope_parameters")) {
    if (global.parameters) config.refuse("rope_scaling", "but must not be beside rope_parameters");
    global.parameters = by_layer_type->object("full_attention");
    local.parameters = by_layer_type->object("sliding_attention");
    if (!global.parameters && !local.parameters)
      config.refuse("rope_parameters", "but must hold full_attention or sliding_attention");
  }
  const RotarySpec global_rotary = read_rotary(config, global, spec);
  const RotarySpec local_rotary = read_rotary(config, local, spec);
  for (LayerSpec& layer : spec.layers) layer.rotary = layer.window > 0 ? local_rotary : global_rotary;
}

}  // namespace

DecoderSpec describe_gemma2(const Config& config) {
  DecoderSpec spec = describe_any_gemma(config, 256000, 8192, 2);
  spec.attention_soft_cap = read_soft_cap(config, "attn_logit_softcapping", 50);
  spec.logit_soft_cap = read_soft_cap(config, "final_logit_softcapping", 30);
  add_rotary(config, spec);
  return spec;
}

DecoderSpec describe_gemma3_text(const Config& config) {
  DecoderSpec spec = describe_any_gemma(config, 262208, 131072, config.count("sliding_window_pattern", 6));
  if (config.has("attn_logit_softcapping"))
    config.refuse("attn_logit_softcapping", "but transformers does not apply it in Gemma 3; set it to null");
  spec.logit_soft_cap = read_soft_cap(config, "final_logit_softcapping", 0);
  add_head_norms(spec);
  add_gemma3_rotary(config, spec);
  return spec;
}

// The text model of a checkpoint that also takes images.
DecoderSpec describe_gemma3(const Config& config) {
  const Config text = config.object("text_config").value_or(Config("{}"));
  refuse_foreign_settings(text);
  if (text.has("final_logit_softcapping"))
    text.refuse("final_logit_softcapping",
                "but transformers does not apply it in this model; set it to null");
  DecoderSpec spec = describe_gemma3_text(text);
  spec.namings = {{"language_model.model.", "language_model.lm_head"}, {"model.language_model."}};
  spec.tied_head = config.flag("tie_word_embeddings", spec.tied_head);
  return spec;
}

}  // namespace infer_dist
