#include <cmath>

#include "models/blocks/parts.h"
#include "models/families/families.h"

namespace infer_dist {

DecoderSpec describe_gpt2(const Config& config) {
  const int32_t hidden = config.count(config.either("hidden_size", "n_embd"), 768);
  const std::string heads_key = config.either("num_attention_heads", "n_head");
  const int32_t heads = config.count(heads_key, 12, most_heads);
  if (hidden % heads != 0) config.refuse(heads_key, "but must divide n_embd");
  if (config.flag("add_cross_attention", false))
    config.refuse("add_cross_attention", "which is not supported");

  DecoderSpec spec{
      .vocabulary = config.count("vocab_size", 50257),
      .hidden_size = hidden,
      .mlp_width = config.count("n_inner", 4 * hidden),
      .query_heads = heads,
      .kv_heads = heads,
      .head_size = hidden / heads,
      .max_positions = config.count(config.either("max_position_embeddings", "n_positions"), 1024),
      .norm = {.centred = true, .epsilon = static_cast<float>(config.positive("layer_norm_epsilon", 1e-5))},
      .activation = read_activation(config, "activation_function", "gelu_new"),
      .namings = {{"transformer."}, {""}},
      .embedding = "wte",
      .position_embedding = "wpe",
      .final_norm = "ln_f",
      .tied_head = config.flag("tie_word_embeddings", true)};

  const float scale =
      config.flag("scale_attn_weights", true) ? 1 / std::sqrt(static_cast<float>(spec.head_size)) : 1;
  const bool scale_by_layer = config.flag("scale_attn_by_inverse_layer_idx", false);
  const int32_t layers = config.count(config.either("num_hidden_layers", "n_layer"), 12, most_layers);
  for (int32_t index = 0; index < layers; ++index) {
    const std::string layer = "h." + std::to_string(index);
    const auto whole = [&](const char* name) { return Projection{layer + name, true, true}; };
    const auto third = [&](int64_t part) {
      return Projection{layer + ".attn.c_attn", true, true, 3 * hidden, part * hidden};
    };
    spec.layers.push_back({.attention_norm = layer + ".ln_1",
                           .query = third(0),
                           .key = third(1),
                           .value = third(2),
                           .output = whole(".attn.c_proj"),
                           .attention_scale = scale_by_layer ? scale / static_cast<float>(index + 1) : scale,
                           .mlp_norm = layer + ".ln_2",
                           .up = whole(".mlp.c_fc"),
                           .down = whole(".mlp.c_proj")});
  }
  return spec;
}

}  // namespace infer_dist
