#include "models/blocks/parts.h"
#include "models/blocks/rotary.h"
#include "models/families/families.h"

namespace infer_dist {

DecoderSpec describe_phi3(const Config& config) {
  DecoderSpec spec = read_llama_layout(
      config,
      {.vocabulary = 32064, .hidden_size = 3072, .mlp_width = 8192, .max_positions = 4096, .epsilon = 1e-5});
  const int64_t queries = int64_t{spec.query_heads} * spec.head_size;
  const int64_t keys = int64_t{spec.kv_heads} * spec.head_size;
  for (size_t index = 0; index < spec.layers.size(); ++index) {
    const auto part = [&](const char* module, int64_t outputs, int64_t first) {
      return Projection{
          .name = module_of_layer(index, module), .stored_outputs = outputs, .first_output = first};
    };
    LayerSpec& layer = spec.layers[index];
    layer.query = part("self_attn.qkv_proj", queries + 2 * keys, 0);
    layer.key = part("self_attn.qkv_proj", queries + 2 * keys, queries);
    layer.value = part("self_attn.qkv_proj", queries + 2 * keys, queries + keys);
    layer.gate = part("mlp.gate_up_proj", 2 * spec.mlp_width, 0);
    layer.up = part("mlp.gate_up_proj", 2 * spec.mlp_width, spec.mlp_width);
    layer.window = read_window(config, 0);
  }

  using enum RotaryScaling;
  // Its early configs had two other names for LongRoPE.
  add_rotary(config, spec,
             {.types = {{"default", none}, {"longrope", longrope}, {"su", longrope}, {"yarn", longrope}},
              .original_length = 4096,
              .may_be_partial = true});
  return spec;
}

}  // namespace infer_dist
