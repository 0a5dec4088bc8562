#include <cmath>

#include "models/blocks/attention.h"
#include "models/blocks/embedding.h"
#include "models/blocks/mlp.h"
#include "models/common_config.h"
#include "models/families/families.h"

namespace infer_dist::models {

// GPT-2's config has its own names for the sizes, such as n_embd, but transformers accepts the usual ones
// too.
ModelSpec make_gpt2(const Config& config) {
  if (config.flag("add_cross_attention", false))
    config.refuse("add_cross_attention", "which is not supported");
  const int32_t hidden = config.count(config.either("hidden_size", "n_embd"), 768);
  const int32_t layers = config.count(config.either("num_hidden_layers", "n_layer"), 12, most_layers);
  const HeadShape heads = read_mha_heads(config, config.either("num_attention_heads", "n_head"), 12, hidden);
  const int32_t mlp_width = config.count("n_inner", 4 * hidden);
  const op::Activation activation = read_activation(config, "activation_function", "gelu_new");
  const auto epsilon = static_cast<float>(config.positive("layer_norm_epsilon", 1e-5));
  const float scale =
      config.flag("scale_attn_weights", true) ? 1 / std::sqrt(static_cast<float>(heads.size)) : 1;
  const bool scale_by_layer = config.flag("scale_attn_by_inverse_layer_idx", false);

  ModelSpec model;
  model.vocabulary = config.count("vocab_size", 50257);
  model.max_positions = config.count(config.either("max_position_embeddings", "n_positions"), 1024);
  model.namings = {{"transformer.", "wte"}, {"", "wte"}};
  model.embedding = sequential({token_embedding(hidden), position_embedding("wpe")});
  for (int32_t layer = 0; layer < layers; ++layer) {
    const std::string name = "h." + std::to_string(layer) + ".";
    const auto conv1d = [&](const char* module) {
      return Projection{.module = name + module, .bias = true, .transposed = true};
    };
    const SelfAttention attention{.heads = heads,
                                  .qkv = split_qkv(conv1d("attn.c_attn"), heads),
                                  .output = conv1d("attn.c_proj"),
                                  .scale = scale_by_layer ? scale / static_cast<float>(layer + 1) : scale};
    const Mlp mlp{
        .width = mlp_width, .activation = activation, .up = conv1d("mlp.c_fc"), .down = conv1d("mlp.c_proj")};
    const ModelBlock forward = sequential({residual({LayerNorm{name + "ln_1", epsilon}, attention}),
                                           residual({LayerNorm{name + "ln_2", epsilon}, mlp})});
    model.layers.push_back(attention_layer(heads, 0, forward));
  }
  model.head = sequential({LayerNorm{"ln_f", epsilon}, lm_head(config.flag("tie_word_embeddings", true))});
  return model;
}

}  // namespace infer_dist::models
