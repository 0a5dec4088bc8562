#include <algorithm>

#include "models/blocks/moe.h"
#include "models/families/families.h"
#include "models/families/llama_like.h"

namespace infer_dist::models {
namespace {

int32_t read_qwen_window(const Config& config) {
  return config.flag("use_sliding_window", false) ? read_window(config, 4096) : 0;
}

// Qwen2 and the dense Qwen3, whose sliding window begins at layer `max_window_layers`.
LlamaOptions read_dense_qwen_options(const Config& config, std::optional<int32_t> default_head_size) {
  LlamaOptions options = read_llama_options(config, {.vocabulary = 151936,
                                                     .mlp_width = 22016,
                                                     .kv_heads = 32,
                                                     .head_size = default_head_size,
                                                     .max_positions = 32768});
  const int32_t window = read_qwen_window(config);
  options.windows = read_layer_windows(config, options.layers, window, [&](int32_t layer) {
    return window > 0 && layer >= config.index("max_window_layers", 28);
  });
  options.rope = read_rope(config, options.heads.size, options.info);
  return options;
}

}  // namespace

ModelSpec make_qwen2(const Config& config) {
  LlamaOptions options = read_dense_qwen_options(config, std::nullopt);
  options.qkv_bias = true;
  return llama_like(options);
}

ModelSpec make_qwen3(const Config& config) {
  LlamaOptions options = read_dense_qwen_options(config, 128);
  options.qkv_bias = options.output_bias = config.flag("attention_bias", false);
  return llama_like(options, [&](int32_t layer) {
    return llama_layer(options, layer, qk_norm_attention(options, layer), llama_mlp(options, layer));
  });
}

ModelSpec make_qwen3_moe(const Config& config) {
  LlamaOptions options = read_llama_options(config, {.vocabulary = 151936,
                                                     .hidden_size = 2048,
                                                     .mlp_width = 6144,
                                                     .layers = 24,
                                                     .kv_heads = 4,
                                                     .max_positions = 32768});
  options.qkv_bias = options.output_bias = config.flag("attention_bias", false);
  options.windows.assign(options.layers, read_qwen_window(config));
  options.rope = read_rope(config, options.heads.size, options.info);
  const MoeRouting routing =
      read_routing(config, {.experts = 128, .top_k = 8, .renormalize = config.flag("norm_topk_prob", false)});
  const int32_t expert_width = config.count("moe_intermediate_size", 768);
  const int32_t sparse_step = config.count("decoder_sparse_step", 1);
  const std::vector<int32_t> dense_layers = config.indices("mlp_only_layers");

  return llama_like(options, [&](int32_t layer) {
    ModelBlock mlp = llama_mlp(options, layer);
    if ((layer + 1) % sparse_step == 0 && std::ranges::count(dense_layers, layer) == 0)
      mlp = Moe{llama_module(layer, ""), routing, expert_width, options.activation};
    return llama_layer(options, layer, qk_norm_attention(options, layer), mlp);
  });
}

}  // namespace infer_dist::models
