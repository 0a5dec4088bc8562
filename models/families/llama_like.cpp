#include "models/families/llama_like.h"

#include "models/blocks/embedding.h"

namespace infer_dist::models {
namespace {

HeadShape read_gqa_heads(const Config& config, const LlamaDefaults& defaults, int32_t hidden_size) {
  HeadShape heads{.query = config.count("num_attention_heads", defaults.query_heads, most_heads)};
  // An explicit null means no GQA, even in a family whose default has it.
  heads.kv = config.is_null("num_key_value_heads")
                 ? heads.query
                 : config.count("num_key_value_heads", defaults.kv_heads.value_or(heads.query), most_heads);
  heads.size = config.count("head_dim", defaults.head_size.value_or(hidden_size / heads.query), largest_head);
  if (heads.query % heads.kv != 0)
    config.refuse("num_key_value_heads", "but must divide num_attention_heads");
  if (heads.size == 0) config.refuse("num_attention_heads", "but must not exceed hidden_size");
  return heads;
}

}  // namespace

LlamaOptions read_llama_options(const Config& config, const LlamaDefaults& defaults) {
  const int32_t hidden_size = config.count("hidden_size", defaults.hidden_size);
  const int32_t layers = config.count("num_hidden_layers", defaults.layers, most_layers);
  return {.info = {.vocabulary = config.count("vocab_size", defaults.vocabulary),
                   .max_positions = config.count("max_position_embeddings", defaults.max_positions)},
          .hidden_size = hidden_size,
          .mlp_width = config.count("intermediate_size", defaults.mlp_width),
          .layers = layers,
          .heads = read_gqa_heads(config, defaults, hidden_size),
          .norm = {.epsilon = static_cast<float>(config.positive("rms_norm_eps", defaults.epsilon))},
          .activation = read_activation(config, defaults.activation_key, defaults.activation),
          .tied_head = config.flag("tie_word_embeddings", defaults.tied_head),
          .windows = std::vector<int32_t>(layers)};
}

std::string llama_module(int32_t layer, const std::string& module) {
  return "layers." + std::to_string(layer) + "." + module;
}

RmsNorm llama_norm(const LlamaOptions& options, int32_t layer, const std::string& module) {
  RmsNorm norm = options.norm;
  norm.module = llama_module(layer, module);
  return norm;
}

SelfAttention llama_attention(const LlamaOptions& options, int32_t layer) {
  return {.heads = options.heads,
          .qkv = {{llama_module(layer, "self_attn.q_proj"), options.qkv_bias},
                  {llama_module(layer, "self_attn.k_proj"), options.qkv_bias},
                  {llama_module(layer, "self_attn.v_proj"), options.qkv_bias}},
          .output = {llama_module(layer, "self_attn.o_proj"), options.output_bias},
          .rope = options.rope};
}

Mlp llama_mlp(const LlamaOptions& options, int32_t layer) {
  return {.width = options.mlp_width,
          .activation = options.activation,
          .gate = Projection{llama_module(layer, "mlp.gate_proj"), options.mlp_bias},
          .up = {llama_module(layer, "mlp.up_proj"), options.mlp_bias},
          .down = {llama_module(layer, "mlp.down_proj"), options.mlp_bias}};
}

SelfAttention qk_norm_attention(const LlamaOptions& options, int32_t layer) {
  SelfAttention attention = llama_attention(options, layer);
  attention.query_norm = llama_norm(options, layer, "self_attn.q_norm");
  attention.key_norm = llama_norm(options, layer, "self_attn.k_norm");
  attention.query_norm->head_size = attention.key_norm->head_size = options.heads.size;
  return attention;
}

ModelBlock llama_layer(const LlamaOptions& options, int32_t layer, ModelBlock attention, ModelBlock mlp) {
  return sequential({residual({llama_norm(options, layer, "input_layernorm"), std::move(attention)}),
                     residual({llama_norm(options, layer, "post_attention_layernorm"), std::move(mlp)})});
}

ModelSpec llama_like(const LlamaOptions& options) {
  return llama_like(options, [&](int32_t layer) {
    return llama_layer(options, layer, llama_attention(options, layer), llama_mlp(options, layer));
  });
}

ModelSpec llama_like(const LlamaOptions& options,
                     const std::function<ModelBlock(int32_t layer)>& make_layer) {
  ModelSpec model{options.info};
  model.namings = {{"model.", "embed_tokens"}, {"", "embed_tokens"}};
  model.embedding = token_embedding(options.hidden_size);
  for (int32_t layer = 0; layer < options.layers; ++layer)
    model.layers.push_back(attention_layer(options.heads, options.windows[layer], make_layer(layer)));
  RmsNorm final_norm = options.norm;
  final_norm.module = "norm";
  model.head = sequential({final_norm, lm_head(options.tied_head)});
  return model;
}

}  // namespace infer_dist::models
