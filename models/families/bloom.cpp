#include <bit>
#include <cmath>

#include "models/blocks/parts.h"
#include "models/families/families.h"

namespace infer_dist {
namespace {

// A geometric series for the largest power of two of heads. The other heads take every second slope of the
// series for twice as many.
std::vector<float> alibi_slopes_for(int32_t heads) {
  const auto series = static_cast<int32_t>(std::bit_floor(static_cast<uint32_t>(heads)));
  std::vector<float> slopes(heads);
  for (int32_t head = 0; head < heads; ++head) {
    const double place = head < series ? head + 1 : head - series + 0.5;
    slopes[head] = static_cast<float>(std::exp2(-8 * place / series));
  }
  return slopes;
}

}  // namespace

DecoderSpec describe_bloom(const Config& config) {
  const int32_t hidden = config.count(config.either("n_embed", "hidden_size"), 64);
  const std::string heads_key = config.either("num_attention_heads", "n_head");
  const int32_t heads = config.count(heads_key, 8, most_heads);
  if (hidden % heads != 0) config.refuse(heads_key, "but must divide hidden_size");
  if (config.flag("apply_residual_connection_post_layernorm", false))
    config.refuse("apply_residual_connection_post_layernorm", "which is not supported");
  if (config.flag("slow_but_exact", false) && config.count("pretraining_tp", 1) > 1)
    config.refuse("slow_but_exact", "with which transformers leaves out biases; set it to false");

  DecoderSpec spec{
      .vocabulary = config.count("vocab_size", 250880),
      .hidden_size = hidden,
      .mlp_width = 4 * hidden,
      .query_heads = heads,
      .kv_heads = heads,
      .head_size = hidden / heads,
      .max_positions = config.count("seq_length", 2048),  // ALiBi itself sets no limit
      .norm = {.centred = true, .epsilon = static_cast<float>(config.positive("layer_norm_epsilon", 1e-5))},
      .activation = {op::Activation::Function::gelu_tanh},
      .alibi_slopes = alibi_slopes_for(heads),
      .namings = {{"transformer."}, {""}},
      .embedding = "word_embeddings",
      .embedding_norm = "word_embeddings_layernorm",
      .final_norm = "ln_f",
      .tied_head = config.flag("tie_word_embeddings", true)};

  const int32_t layers = config.count(config.either("num_hidden_layers", "n_layer"), 2, most_layers);
  for (int32_t index = 0; index < layers; ++index) {
    const std::string layer = "h." + std::to_string(index);
    const auto third = [&](int64_t part) {
      return Projection{.name = layer + ".self_attention.query_key_value",
                        .bias = true,
                        .stored_outputs = 3 * hidden,
                        .first_output = part * spec.head_size,
                        .head_stride = 3 * spec.head_size};
    };
    spec.layers.push_back({.attention_norm = layer + ".input_layernorm",
                           .query = third(0),
                           .key = third(1),
                           .value = third(2),
                           .output = {layer + ".self_attention.dense", true},
                           .attention_scale = 1 / std::sqrt(static_cast<float>(spec.head_size)),
                           .mlp_norm = layer + ".post_attention_layernorm",
                           .up = {layer + ".mlp.dense_h_to_4h", true},
                           .down = {layer + ".mlp.dense_4h_to_h", true}});
  }
  return spec;
}

}  // namespace infer_dist
