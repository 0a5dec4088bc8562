#include "models/blocks/experts.h"
#include "models/blocks/parts.h"
#include "models/blocks/rotary.h"
#include "models/families/families.h"

namespace infer_dist {

// transformers calls one with `layer_types` a Ministral.
DecoderSpec describe_mistral(const Config& config) {
  DecoderSpec spec = read_llama_layout(config, {.mlp_width = 14336, .kv_heads = 8, .max_positions = 131072});
  const int32_t window = read_window(config, 4096);
  assign_windows(config, spec, window, [&](int32_t) { return window > 0; });
  add_rotary(config, spec);
  return spec;
}

DecoderSpec describe_mixtral(const Config& config) {
  DecoderSpec spec = read_llama_layout(
      config, {.mlp_width = 14336, .kv_heads = 8, .max_positions = 131072, .epsilon = 1e-5});
  spec.mixture = read_mixture(config, {8, 2, spec.mlp_width, true, "block_sparse_moe", "w1", "w3", "w2"});
  const int32_t window = config.has("sliding_window") ? config.count("sliding_window") : 0;
  for (LayerSpec& layer : spec.layers) {
    layer.window = window;
    layer.has_experts = true;
  }
  add_rotary(config, spec, {.base = 1e6});
  return spec;
}

}  // namespace infer_dist
