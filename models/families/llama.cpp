#include "models/blocks/parts.h"
#include "models/blocks/rotary.h"
#include "models/families/families.h"

namespace infer_dist {

DecoderSpec describe_llama(const Config& config) {
  DecoderSpec spec = read_llama_layout(config, {});
  read_attention_biases(config, spec);
  const bool mlp_bias = config.flag("mlp_bias", false);
  for (LayerSpec& layer : spec.layers) layer.gate->bias = layer.up.bias = layer.down.bias = mlp_bias;
  add_rotary(config, spec);
  return spec;
}

}  // namespace infer_dist
