#include "models/blocks/moe.h"
#include "models/families/families.h"
#include "models/families/llama_like.h"

namespace infer_dist::models {

// Also Ministral, which is transformers' name for a Mistral with `layer_types`.
ModelSpec make_mistral(const Config& config) {
  LlamaOptions options =
      read_llama_options(config, {.mlp_width = 14336, .kv_heads = 8, .max_positions = 131072});
  const int32_t window = read_window(config, 4096);
  options.windows = read_layer_windows(config, options.layers, window, [&](int32_t) { return window > 0; });
  options.rope = read_rope(config, options.heads.size, options.info);
  return llama_like(options);
}

ModelSpec make_mixtral(const Config& config) {
  LlamaOptions options = read_llama_options(
      config, {.mlp_width = 14336, .kv_heads = 8, .max_positions = 131072, .epsilon = 1e-5});
  options.windows.assign(options.layers, read_window(config, 0));
  options.rope = read_rope(config, options.heads.size, options.info, {.base = 1e6});
  const MoeRouting routing = read_routing(config, {.experts = 8, .top_k = 2, .renormalize = true});

  return llama_like(options, [&](int32_t layer) {
    const Moe moe{.layer = llama_module(layer, ""),
                  .routing = routing,
                  .width = options.mlp_width,
                  .activation = options.activation,
                  .names = {.moe = "block_sparse_moe", .gate = "w1", .up = "w3", .down = "w2"}};
    return llama_layer(options, layer, llama_attention(options, layer), moe);
  });
}

}  // namespace infer_dist::models
