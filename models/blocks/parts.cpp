#include "models/blocks/parts.h"

#include <cmath>

#include "core/base/format.h"

namespace infer_dist {

DecoderSpec read_llama_layout(const Config& config, const LlamaDefaults& defaults) {
  DecoderSpec spec{.vocabulary = config.count("vocab_size", defaults.vocabulary),
                   .hidden_size = config.count("hidden_size", defaults.hidden_size),
                   .mlp_width = config.count("intermediate_size", defaults.mlp_width),
                   .query_heads = config.count("num_attention_heads", defaults.query_heads, most_heads),
                   .max_positions = config.count("max_position_embeddings", defaults.max_positions),
                   .norm = {.epsilon = static_cast<float>(config.positive("rms_norm_eps", defaults.epsilon))},
                   .activation = read_activation(config, defaults.activation_key, defaults.activation),
                   .namings = {{"model."}, {""}},
                   .embedding = "embed_tokens",
                   .final_norm = "norm",
                   .tied_head = config.flag("tie_word_embeddings", defaults.tied_head)};
  spec.kv_heads =
      config.is_null("num_key_value_heads")
          ? spec.query_heads
          : config.count("num_key_value_heads", defaults.kv_heads.value_or(spec.query_heads), most_heads);
  spec.head_size = config.count("head_dim", defaults.head_size.value_or(spec.hidden_size / spec.query_heads),
                                largest_head);
  if (spec.query_heads % spec.kv_heads != 0)
    config.refuse("num_key_value_heads", "but must divide num_attention_heads");
  if (spec.head_size == 0) config.refuse("num_attention_heads", "but must not exceed hidden_size");

  const int32_t layers = config.count("num_hidden_layers", defaults.layers, most_layers);
  for (int32_t index = 0; index < layers; ++index) {
    const auto name = [&](const char* module) { return module_of_layer(index, module); };
    spec.layers.push_back({.attention_norm = name("input_layernorm"),
                           .query = {name("self_attn.q_proj")},
                           .key = {name("self_attn.k_proj")},
                           .value = {name("self_attn.v_proj")},
                           .output = {name("self_attn.o_proj")},
                           .attention_scale = 1 / std::sqrt(static_cast<float>(spec.head_size)),
                           .mlp_norm = name("post_attention_layernorm"),
                           .gate = Projection{name("mlp.gate_proj")},
                           .up = {name("mlp.up_proj")},
                           .down = {name("mlp.down_proj")}});
  }
  return spec;
}

std::string module_of_layer(size_t layer, std::string_view module) {
  return ("layers." + std::to_string(layer) + ".").append(module);
}

void read_attention_biases(const Config& config, DecoderSpec& spec) {
  const bool bias = config.flag("attention_bias", false);
  for (LayerSpec& layer : spec.layers)
    layer.query.bias = layer.key.bias = layer.value.bias = layer.output.bias = bias;
}

void add_head_norms(DecoderSpec& spec) {
  for (size_t index = 0; index < spec.layers.size(); ++index) {
    spec.layers[index].query_norm = module_of_layer(index, "self_attn.q_norm");
    spec.layers[index].key_norm = module_of_layer(index, "self_attn.k_norm");
  }
}

int32_t read_window(const Config& config, int32_t fallback) {
  return config.is_null("sliding_window") ? 0 : config.count("sliding_window", fallback);
}

void assign_windows(const Config& config, DecoderSpec& spec, int32_t window,
                    const std::function<bool(int32_t layer)>& slides) {
  std::vector<std::string> types;
  if (config.has("layer_types")) types = config.texts("layer_types", spec.layers.size());
  for (const std::string& type : types) {
    if (type != "sliding_attention" && type != "full_attention")
      config.refuse("layer_types", "but its " + quote(type) + " is not supported");
  }
  for (int32_t index = 0; index < std::ssize(spec.layers); ++index) {
    if (types.empty() ? !slides(index) : types[index] != "sliding_attention") continue;
    if (window == 0)
      config.refuse("sliding_window", "but gives no window to the layers of type sliding_attention");
    spec.layers[index].window = window;
  }
}

op::Activation read_activation(const Config& config, const std::string& key, const std::string& fallback) {
  using enum op::Activation::Function;
  const std::string name = config.text(key, fallback);
  if (name == "silu" || name == "swish") return {silu};
  if (name == "gelu") return {gelu};
  if (name == "gelu_new" || name == "gelu_fast" || name == "gelu_pytorch_tanh") return {gelu_tanh};
  if (name == "relu") return {relu};
  config.refuse(key, "which is not supported");
}

void refuse_foreign_settings(const Config& config) {
  if (config.object("per_layer_config")) config.refuse("per_layer_config", "which is not supported");
  constexpr auto only_causal = "but only causal attention is supported";
  if (!config.flag("is_causal", true)) config.refuse("is_causal", only_causal);
  if (config.flag("use_bidirectional_attention", false))
    config.refuse("use_bidirectional_attention", only_causal);
}

}  // namespace infer_dist
