#include <bit>
#include <cmath>

#include "models/blocks/attention.h"
#include "models/blocks/embedding.h"
#include "models/blocks/mlp.h"
#include "models/common_config.h"
#include "models/families/families.h"

namespace infer_dist::models {
namespace {

// ALiBi's slopes for the first n heads are a geometric series, where n is the largest power of two up to
// `heads`. The remaining heads take every second slope of the series for 2n heads.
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

ModelSpec make_bloom(const Config& config) {
  if (config.flag("apply_residual_connection_post_layernorm", false))
    config.refuse("apply_residual_connection_post_layernorm", "which is not supported");
  if (config.flag("slow_but_exact", false) && config.count("pretraining_tp", 1) > 1)
    config.refuse("slow_but_exact", "with which transformers leaves out biases; set it to false");
  const int32_t hidden = config.count(config.either("n_embed", "hidden_size"), 64);
  const int32_t layers = config.count(config.either("num_hidden_layers", "n_layer"), 2, most_layers);
  const HeadShape heads = read_mha_heads(config, config.either("num_attention_heads", "n_head"), 8, hidden);
  const auto epsilon = static_cast<float>(config.positive("layer_norm_epsilon", 1e-5));

  ModelSpec model;
  model.vocabulary = config.count("vocab_size", 250880);
  model.max_positions = config.count("seq_length", 2048);  // the trained length; ALiBi itself sets no limit
  model.namings = {{"transformer.", "word_embeddings"}, {"", "word_embeddings"}};
  model.embedding = sequential({token_embedding(hidden), LayerNorm{"word_embeddings_layernorm", epsilon}});
  for (int32_t layer = 0; layer < layers; ++layer) {
    const std::string name = "h." + std::to_string(layer) + ".";
    const auto linear = [&](const char* module) { return Projection{.module = name + module, .bias = true}; };
    const SelfAttention attention{.heads = heads,
                                  .qkv = split_qkv_by_head(linear("self_attention.query_key_value"), heads),
                                  .output = linear("self_attention.dense"),
                                  .alibi_slopes = alibi_slopes_for(heads.query)};
    const Mlp mlp{.width = 4 * hidden,
                  .activation = {ActivationFunction::gelu_tanh},
                  .up = linear("mlp.dense_h_to_4h"),
                  .down = linear("mlp.dense_4h_to_h")};
    const ModelBlock forward =
        sequential({residual({LayerNorm{name + "input_layernorm", epsilon}, attention}),
                    residual({LayerNorm{name + "post_attention_layernorm", epsilon}, mlp})});
    model.layers.push_back(attention_layer(heads, 0, forward));
  }
  model.head = sequential({LayerNorm{"ln_f", epsilon}, lm_head(config.flag("tie_word_embeddings", true))});
  return model;
}

}  // namespace infer_dist::models
