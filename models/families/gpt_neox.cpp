#include "models/blocks/attention.h"
#include "models/blocks/embedding.h"
#include "models/blocks/mlp.h"
#include "models/common_config.h"
#include "models/families/families.h"
#include "models/rope_config.h"

namespace infer_dist::models {
namespace {

// GPT-NeoX rotates only the start of each head, but RoPE fuses into the QKV GEMM and the KV append only if it
// covers whole heads. Attention scores do not depend on the order of a head's elements, as long as Q and K
// have the same order. So this permutes the rows of the Q and K weights until whole-head RoPE pairs the
// rotated elements as before, and the unrotated ones with each other. The unrotated pairs get a frequency of
// 0, which leaves them unchanged.
void widen_rope_to_whole_heads(SelfAttention& attention) {
  const int64_t pairs = std::ssize(attention.rope->frequencies);
  const int64_t half = attention.heads.size / 2;
  if (pairs == half) return;
  for (Projection* projection : {&attention.qkv.query, &attention.qkv.key}) {
    std::vector<Range> reordered;
    for (const auto [begin, end] : projection->own_outputs) {  // one range for each head
      const Range first_rotated{begin, begin + pairs};
      const Range second_rotated{first_rotated.end, first_rotated.end + pairs};
      const Range first_unrotated{second_rotated.end, second_rotated.end + half - pairs};
      const Range second_unrotated{first_unrotated.end, end};
      reordered.insert(reordered.end(), {first_rotated, first_unrotated, second_rotated, second_unrotated});
    }
    projection->own_outputs = std::move(reordered);
  }
  attention.rope->frequencies.resize(half, 0);
}

}  // namespace

// Also Pythia.
ModelSpec make_gpt_neox(const Config& config) {
  const int32_t hidden = config.count("hidden_size", 6144);
  const int32_t layers = config.count("num_hidden_layers", 44, most_layers);
  const HeadShape heads = read_mha_heads(config, "num_attention_heads", 64, hidden);
  if (heads.size % 2 != 0) config.refuse("num_attention_heads", "but RoPE needs an even head size");
  if (config.count("head_dim", heads.size) != heads.size)
    config.refuse("head_dim", "but must be hidden_size / num_attention_heads");
  const int32_t mlp_width = config.count("intermediate_size", 24576);
  const op::Activation activation = read_activation(config, "hidden_act", "gelu");
  const auto epsilon = static_cast<float>(config.positive("layer_norm_eps", 1e-5));
  const bool attention_bias = config.flag("attention_bias", true);
  const bool is_parallel = config.flag("use_parallel_residual", true);

  ModelSpec model;
  model.vocabulary = config.count("vocab_size", 50432);
  model.max_positions = config.count("max_position_embeddings", 2048);
  const Rope rope = read_rope(config, heads.size, model,
                              {.base_key = "rotary_emb_base",
                               .fraction = 0.25,
                               .fraction_key = "rotary_pct",
                               .types = {{"default", RopeScaling::none}, {"linear", RopeScaling::linear}}});
  model.namings = {
      {"gpt_neox.", "embed_in", "embed_out"}, {"gpt_neox.", "embed_in"}, {"", "embed_in", "embed_out"}};
  model.embedding = token_embedding(hidden);
  for (int32_t layer = 0; layer < layers; ++layer) {
    const std::string name = "layers." + std::to_string(layer) + ".";
    SelfAttention attention{
        .heads = heads,
        .qkv = split_qkv_by_head({name + "attention.query_key_value", attention_bias}, heads),
        .output = {name + "attention.dense", attention_bias},
        .rope = rope};
    widen_rope_to_whole_heads(attention);
    const Mlp mlp{.width = mlp_width,
                  .activation = activation,
                  .up = {.module = name + "mlp.dense_h_to_4h", .bias = true},
                  .down = {.module = name + "mlp.dense_4h_to_h", .bias = true}};
    const ModelBlock attend = sequential({LayerNorm{name + "input_layernorm", epsilon}, attention});
    const ModelBlock feed_forward = sequential({LayerNorm{name + "post_attention_layernorm", epsilon}, mlp});
    // In the parallel form the two branches are added before the residual, so they share one all-reduce.
    const ModelBlock forward = is_parallel ? residual({parallel_sum(attend, feed_forward)})
                                           : sequential({residual({attend}), residual({feed_forward})});
    model.layers.push_back(attention_layer(heads, 0, forward));
  }
  model.head = sequential(
      {LayerNorm{"final_layer_norm", epsilon}, lm_head(config.flag("tie_word_embeddings", false))});
  return model;
}

}  // namespace infer_dist::models
