#include <cmath>

#include "models/families.h"

namespace infer_dist {

DecoderSpec describe_llama(const Config& config) {
  DecoderSpec spec{.vocabulary = config.count("vocab_size", 32000),
                   .hidden_size = config.count("hidden_size", 4096),
                   .mlp_width = config.count("intermediate_size", 11008),
                   .query_heads = config.count("num_attention_heads", 32, most_heads),
                   .max_positions = config.count("max_position_embeddings", 2048),
                   .norm = {.epsilon = static_cast<float>(config.positive("rms_norm_eps", 1e-6))},
                   .activation = read_activation(config, "hidden_act", "silu"),
                   .prefix = "model.",
                   .embedding = "embed_tokens",
                   .final_norm = "norm",
                   .head = config.flag("tie_word_embeddings", false) ? "" : "lm_head"};
  spec.kv_heads = config.count("num_key_value_heads", spec.query_heads, most_heads);
  spec.head_size = config.count("head_dim", spec.hidden_size / spec.query_heads, largest_head);
  if (spec.query_heads % spec.kv_heads != 0)
    config.refuse("num_key_value_heads", "but must divide num_attention_heads");
  if (spec.head_size == 0) config.refuse("num_attention_heads", "but must not exceed hidden_size");

  const bool attention_bias = config.flag("attention_bias", false);
  const bool mlp_bias = config.flag("mlp_bias", false);
  const std::vector<float> frequencies = read_rotary_frequencies(config, spec.head_size);
  for (int32_t index = 0; index < config.count("num_hidden_layers", 32, most_layers); ++index) {
    const std::string layer = "layers." + std::to_string(index);
    spec.layers.push_back({.attention_norm = layer + ".input_layernorm",
                           .query = {layer + ".self_attn.q_proj", attention_bias},
                           .key = {layer + ".self_attn.k_proj", attention_bias},
                           .value = {layer + ".self_attn.v_proj", attention_bias},
                           .output = {layer + ".self_attn.o_proj", attention_bias},
                           .attention_scale = 1 / std::sqrt(static_cast<float>(spec.head_size)),
                           .rotary_frequencies = frequencies,
                           .mlp_norm = layer + ".post_attention_layernorm",
                           .gate = Projection{layer + ".mlp.gate_proj", mlp_bias},
                           .up = {layer + ".mlp.up_proj", mlp_bias},
                           .down = {layer + ".mlp.down_proj", mlp_bias}});
  }
  return spec;
}

}  // namespace infer_dist
