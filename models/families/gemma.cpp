#include <cmath>

#include "models/blocks/builder.h"
#include "models/families/families.h"
#include "models/families/llama_like.h"

namespace infer_dist::models {
namespace {

// Without `layer_types`, the last of every `period` layers has full attention, and the others slide.
LlamaOptions read_gemma_options(const Config& config, int32_t vocabulary, int32_t max_positions,
                                int32_t period) {
  LlamaOptions options = read_llama_options(config, {.vocabulary = vocabulary,
                                                     .hidden_size = 2304,
                                                     .mlp_width = 9216,
                                                     .layers = 26,
                                                     .query_heads = 8,
                                                     .kv_heads = 4,
                                                     .head_size = 256,
                                                     .max_positions = max_positions,
                                                     .activation_key = "hidden_activation",
                                                     .activation = "gelu_pytorch_tanh",
                                                     .tied_head = true});
  options.norm.weight_offset = 1;
  options.qkv_bias = options.output_bias = config.flag("attention_bias", false);
  options.windows = read_layer_windows(config, options.layers, read_window(config, 4096),
                                       [&](int32_t layer) { return (layer + 1) % period != 0; });
  return options;
}

// Returns 0, which means no cap, if the key is null.
float read_soft_cap(const Config& config, const std::string& key, double fallback) {
  return config.is_null(key) ? 0 : static_cast<float>(config.positive(key, fallback));
}

// Multiplies by sqrt(hidden size). transformers rounds that factor to the activations' type, which in
// bfloat16 changes it by up to 0.4%.
ValueId scale_embedding(DecoderBuilder& builder, ValueId x) {
  float factor = std::sqrt(static_cast<float>(builder.width_of(x)));
  float rounded = 0;  // storage for one element of any float type
  convert_elements(&factor, DType::float32, &rounded, builder.settings().activations, 1);
  convert_elements(&rounded, builder.settings().activations, &factor, DType::float32, 1);
  return scale_by(factor)(builder, x);
}

// What Gemma 2 and 3 share, which is everything except the attention block.
ModelSpec gemma_like(const Config& config, const LlamaOptions& options, float logit_cap,
                     const std::function<SelfAttention(int32_t layer)>& make_attention) {
  const auto scale = static_cast<float>(1 / std::sqrt(config.positive("query_pre_attn_scalar", 256)));
  ModelSpec model = llama_like(options, [&](int32_t layer) {
    const auto norm = [&](const char* module) { return llama_norm(options, layer, module); };
    SelfAttention attention = make_attention(layer);
    attention.scale = scale;
    return sequential({residual({norm("input_layernorm"), attention, norm("post_attention_layernorm")}),
                       residual({norm("pre_feedforward_layernorm"), llama_mlp(options, layer),
                                 norm("post_feedforward_layernorm")})});
  });
  model.embedding = sequential({model.embedding, scale_embedding});
  if (logit_cap > 0) model.head = sequential({model.head, soft_cap_at(logit_cap)});
  return model;
}

// `outer` is the top-level config of a multimodal checkpoint, whose tie_word_embeddings overrides the text
// config's. For a text-only model it is `config` itself.
ModelSpec gemma3_text_model(const Config& config, const Config& outer) {
  LlamaOptions options =
      read_gemma_options(config, 262208, 131072, config.count("sliding_window_pattern", 6));
  options.tied_head = outer.flag("tie_word_embeddings", options.tied_head);
  if (config.has("attn_logit_softcapping"))
    config.refuse("attn_logit_softcapping", "but transformers does not apply it in Gemma 3; set it to null");
  const RopeTypes types = {{"default", RopeScaling::none}, {"linear", RopeScaling::linear}};
  const RopeByLayerType ropes =
      read_rope_by_layer_type(config, options.heads.size, options.info, {.base = 1e6, .types = types},
                              {.base = 1e4, .base_key = "rope_local_base_freq", .types = types});

  return gemma_like(config, options, read_soft_cap(config, "final_logit_softcapping", 0), [&](int32_t layer) {
    SelfAttention attention = qk_norm_attention(options, layer);
    attention.rope = ropes.for_window(options.windows[layer]);
    return attention;
  });
}

}  // namespace

ModelSpec make_gemma2(const Config& config) {
  LlamaOptions options = read_gemma_options(config, 256000, 8192, 2);
  options.rope = read_rope(config, options.heads.size, options.info);
  return gemma_like(config, options, read_soft_cap(config, "final_logit_softcapping", 30),
                    [&](int32_t layer) {
                      SelfAttention attention = llama_attention(options, layer);
                      attention.soft_cap = read_soft_cap(config, "attn_logit_softcapping", 50);
                      return attention;
                    });
}

ModelSpec make_gemma3_text(const Config& config) { return gemma3_text_model(config, config); }

// The text model of a checkpoint that also has a vision tower.
ModelSpec make_gemma3(const Config& config) {
  const Config text = config.object("text_config").value_or(Config("{}"));
  refuse_unsupported_settings(text);
  if (text.has("final_logit_softcapping"))
    text.refuse("final_logit_softcapping",
                "but transformers does not apply it in this model; set it to null");
  ModelSpec model = gemma3_text_model(text, config);
  model.namings = {{"language_model.model.", "embed_tokens", "language_model.lm_head"},
                   {"model.language_model.", "embed_tokens"}};
  return model;
}

}  // namespace infer_dist::models
