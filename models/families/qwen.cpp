#include <algorithm>

#include "models/blocks/experts.h"
#include "models/blocks/parts.h"
#include "models/blocks/rotary.h"
#include "models/families/families.h"

namespace infer_dist {
namespace {

DecoderSpec describe_any_qwen(const Config& config, std::optional<int32_t> head_size) {
  DecoderSpec spec = read_llama_layout(config, {.vocabulary = 151936,
                                                .mlp_width = 22016,
                                                .kv_heads = 32,
                                                .head_size = head_size,
                                                .max_positions = 32768});
  const int32_t window = config.flag("use_sliding_window", false) ? read_window(config, 4096) : 0;
  assign_windows(config, spec, window,
                 [&](int32_t layer) { return window > 0 && layer >= config.index("max_window_layers", 28); });
  add_rotary(config, spec);
  return spec;
}

}  // namespace

DecoderSpec describe_qwen2(const Config& config) {
  DecoderSpec spec = describe_any_qwen(config, std::nullopt);
  for (LayerSpec& layer : spec.layers) layer.query.bias = layer.key.bias = layer.value.bias = true;
  return spec;
}

DecoderSpec describe_qwen3(const Config& config) {
  DecoderSpec spec = describe_any_qwen(config, 128);
  read_attention_biases(config, spec);
  add_head_norms(spec);
  return spec;
}

DecoderSpec describe_qwen3_moe(const Config& config) {
  DecoderSpec spec = read_llama_layout(config, {.vocabulary = 151936,
                                                .hidden_size = 2048,
                                                .mlp_width = 6144,
                                                .layers = 24,
                                                .kv_heads = 4,
                                                .max_positions = 32768});
  spec.mixture = read_mixture(
      config, {128, 8, config.count("moe_intermediate_size", 768), config.flag("norm_topk_prob", false)});
  const int32_t window = config.flag("use_sliding_window", false) ? read_window(config, 4096) : 0;
  const int32_t step = config.count("decoder_sparse_step", 1);
  const std::vector<int32_t> dense = config.indices("mlp_only_layers");
  for (int32_t index = 0; index < std::ssize(spec.layers); ++index) {
    spec.layers[index].window = window;
    spec.layers[index].has_experts = (index + 1) % step == 0 && std::ranges::count(dense, index) == 0;
  }
  read_attention_biases(config, spec);
  add_head_norms(spec);
  add_rotary(config, spec);
  return spec;
}

}  // namespace infer_dist
