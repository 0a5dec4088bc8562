#include "models/families.h"
#include "models/parts.h"
#include "models/rotary.h"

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

}  // namespace infer_dist
