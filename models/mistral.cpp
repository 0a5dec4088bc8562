#include "models/families.h"
#include "models/parts.h"
#include "models/rotary.h"

namespace infer_dist {

// transformers calls one with `layer_types` a Ministral.
DecoderSpec describe_mistral(const Config& config) {
  DecoderSpec spec = read_llama_layout(config, {.mlp_width = 14336, .kv_heads = 8, .max_positions = 131072});
  const int32_t window = read_window(config, 4096);
  assign_windows(config, spec, window, [&](int32_t) { return window > 0; });
  add_rotary(config, spec);
  return spec;
}

}  // namespace infer_dist
