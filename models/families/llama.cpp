#include "models/families/families.h"
#include "models/families/llama_like.h"

namespace infer_dist::models {

ModelSpec make_llama(const Config& config) {
  LlamaOptions options = read_llama_options(config, {});
  options.qkv_bias = options.output_bias = config.flag("attention_bias", false);
  options.mlp_bias = config.flag("mlp_bias", false);
  options.rope = read_rope(config, options.heads.size, options.info);
  return llama_like(options);
}

}  // namespace infer_dist::models
