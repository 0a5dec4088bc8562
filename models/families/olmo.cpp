#include "models/families/families.h"
#include "models/families/llama_like.h"

namespace infer_dist::models {
namespace {

constexpr double olmo3_rope_base = 500000;

LlamaOptions read_olmo_options(const Config& config) {
  LlamaOptions options = read_llama_options(config, {.vocabulary = 50304, .epsilon = 1e-5});
  options.qkv_bias = options.output_bias = config.flag("attention_bias", false);
  return options;
}

// OLMo normalises each branch's output instead of its input, and its QK-norm spans all heads at once.
ModelBlock olmo_layer(const LlamaOptions& options, int32_t layer, const Rope& rope) {
  const auto norm = [&](const char* module) { return llama_norm(options, layer, module); };
  SelfAttention attention = llama_attention(options, layer);
  attention.query_norm = norm("self_attn.q_norm");
  attention.key_norm = norm("self_attn.k_norm");
  attention.rope = rope;
  return sequential({residual({attention, norm("post_attention_layernorm")}),
                     residual({llama_mlp(options, layer), norm("post_feedforward_layernorm")})});
}

// transformers 4 applies these RoPE settings in OLMo 3, but version 5 ignores them. They are refused, since
// either choice would disagree with one of the two versions, and no published model has them.
void refuse_disputed_rope_settings(const Config& config) {
  if (config.positive("rope_theta", olmo3_rope_base) != olmo3_rope_base) {
    config.refuse("rope_theta",
                  "but transformers does not apply it to sliding layers; give it for each layer type in "
                  "rope_parameters");
  }
  if (config.has("original_max_position_embeddings"))
    config.refuse("original_max_position_embeddings", "but OLMo 3 takes it only among YaRN's settings");
  const std::optional<Config> by_layer_type = config.object("rope_parameters");
  const std::optional<Config> scaling =
      by_layer_type ? by_layer_type->object("full_attention") : config.object("rope_scaling");
  if (scaling && !scaling->flag("truncate", !scaling->is_null("truncate")))
    scaling->refuse("truncate", "but transformers always truncates in OLMo 3");
}

}  // namespace

ModelSpec make_olmo2(const Config& config) {
  LlamaOptions options = read_olmo_options(config);
  const Rope rope = read_rope(config, options.heads.size, options.info);
  return llama_like(options, [&](int32_t layer) { return olmo_layer(options, layer, rope); });
}

// OLMo 2 with a sliding window on three layers of four. RoPE scaling applies only to the layers with full
// attention.
ModelSpec make_olmo3(const Config& config) {
  LlamaOptions options = read_olmo_options(config);
  options.windows = read_layer_windows(config, options.layers, read_window(config, 4096),
                                       [](int32_t layer) { return (layer + 1) % 4 != 0; });
  refuse_disputed_rope_settings(config);
  using enum RopeScaling;
  const RopeByLayerType ropes = read_rope_by_layer_type(
      config, options.heads.size, options.info,
      {.base = olmo3_rope_base, .types = {{"default", none}, {"linear", linear}, {"yarn", yarn}}},
      {.base = olmo3_rope_base, .types = {{"default", none}}});
  return llama_like(options, [&](int32_t layer) {
    return olmo_layer(options, layer, ropes.for_window(options.windows[layer]));
  });
}

}  // namespace infer_dist::models
