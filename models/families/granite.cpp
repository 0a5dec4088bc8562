#include "models/families/families.h"
#include "models/families/llama_like.h"

namespace infer_dist::models {

// Llama with constant multipliers on the embedding, the attention scores, the residual branches and the
// logits.
ModelSpec make_granite(const Config& config) {
  LlamaOptions options = read_llama_options(config, {});
  options.qkv_bias = options.output_bias = config.flag("attention_bias", false);
  options.mlp_bias = config.flag("mlp_bias", false);
  options.rope = read_rope(config, options.heads.size, options.info);
  const auto multiplier = [&](const char* key) { return static_cast<float>(config.positive(key, 1)); };
  const ModelBlock scale_branch = scale_by(multiplier("residual_multiplier"));

  ModelSpec model = llama_like(options, [&](int32_t layer) {
    SelfAttention attention = llama_attention(options, layer);
    attention.scale = multiplier("attention_multiplier");
    return llama_layer(options, layer, sequential({attention, scale_branch}),
                       sequential({llama_mlp(options, layer), scale_branch}));
  });
  model.embedding = sequential({model.embedding, scale_by(multiplier("embedding_multiplier"))});
  model.head = sequential({model.head, scale_by(1 / multiplier("logits_scaling"))});
  return model;
}

}  // namespace infer_dist::models
