#include "models/families/families.h"
#include "models/families/llama_like.h"

namespace infer_dist::models {
namespace {

// Despite its name, `no_rope_layers` has 1 for a layer with RoPE, and 0 for one without.
std::vector<bool> read_rope_layers(const Config& config, int32_t layers) {
  const std::vector<int32_t> listed = config.indices("no_rope_layers");
  if (config.has("no_rope_layers") && std::ssize(listed) < layers)
    config.refuse("no_rope_layers", "but must have an entry for each layer");
  const int32_t interval = config.count("no_rope_layer_interval", 4);
  std::vector<bool> has_rope(layers);
  for (int32_t layer = 0; layer < layers; ++layer)
    has_rope[layer] = listed.empty() ? (layer + 1) % interval != 0 : listed[layer] != 0;
  return has_rope;
}

}  // namespace

// Llama in which some layers have no position embedding at all (NoPE).
ModelSpec make_smollm3(const Config& config) {
  LlamaOptions options = read_llama_options(config, {.vocabulary = 128256,
                                                     .hidden_size = 2048,
                                                     .layers = 36,
                                                     .query_heads = 16,
                                                     .kv_heads = 4,
                                                     .max_positions = 32768,
                                                     .tied_head = true});
  options.qkv_bias = options.output_bias = config.flag("attention_bias", false);
  options.mlp_bias = config.flag("mlp_bias", false);
  options.rope = read_rope(config, options.heads.size, options.info, {.base = 2e6});
  const std::vector<bool> has_rope = read_rope_layers(config, options.layers);
  const int32_t window = config.flag("use_sliding_window", false) ? read_window(config, 0) : 0;
  options.windows = read_layer_windows(config, options.layers, window,
                                       [&](int32_t layer) { return window > 0 && !has_rope[layer]; });

  return llama_like(options, [&](int32_t layer) {
    SelfAttention attention = llama_attention(options, layer);
    if (!has_rope[layer]) attention.rope.reset();
    return llama_layer(options, layer, attention, llama_mlp(options, layer));
  });
}

}  // namespace infer_dist::models
