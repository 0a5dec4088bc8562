#pragma once

#include <functional>

#include "models/blocks/attention.h"
#include "models/blocks/mlp.h"
#include "models/common_config.h"
#include "models/rope_config.h"

// Most families have Llama's config keys and tensor names, and differ in a few options or in how a layer is
// put together. Such a family reads the options, adjusts them, and calls `llama_like`.

namespace infer_dist::models {

// A family's values for the keys that its config leaves out. The defaults here are Llama's.
struct LlamaDefaults {
  int32_t vocabulary = 32000;
  int32_t hidden_size = 4096;
  int32_t mlp_width = 11008;
  int32_t layers = 32;
  int32_t query_heads = 32;
  std::optional<int32_t> kv_heads;   // unset: as many as query heads
  std::optional<int32_t> head_size;  // unset: hidden_size / query_heads
  int32_t max_positions = 2048;
  double epsilon = 1e-6;
  const char* activation_key = "hidden_act";
  const char* activation = "silu";
  bool tied_head = false;
};

struct LlamaOptions {
  ModelInfo info;
  int32_t hidden_size = 0;
  int32_t mlp_width = 0;
  int32_t layers = 0;
  HeadShape heads;
  RmsNorm norm;  // the epsilon and weight offset of all norms; `llama_norm` copies it and sets `module`
  op::Activation activation;
  bool tied_head = false;

  // Families differ in the config keys for the fields below. `read_llama_options` sets them to no bias, full
  // attention and no RoPE, and each family then fills in its own.
  bool qkv_bias = false;
  bool output_bias = false;
  bool mlp_bias = false;
  std::vector<int32_t> windows;  // by layer; 0 is full attention
  std::optional<Rope> rope;
};

LlamaOptions read_llama_options(const Config& config, const LlamaDefaults& defaults);

// The full name of a layer's module, such as "layers.3.mlp.up_proj".
std::string llama_module(int32_t layer, const std::string& module);

// Llama's blocks for one layer, which a family may change before it puts them together.
RmsNorm llama_norm(const LlamaOptions& options, int32_t layer, const std::string& module);
SelfAttention llama_attention(const LlamaOptions& options, int32_t layer);
Mlp llama_mlp(const LlamaOptions& options, int32_t layer);
// `llama_attention` with an RMSNorm of each head of Q and K, as in Qwen3 and Gemma 3.
SelfAttention qk_norm_attention(const LlamaOptions& options, int32_t layer);

// Llama's pre-norm layer: x += attention(norm(x)), then x += mlp(norm(x)).
ModelBlock llama_layer(const LlamaOptions& options, int32_t layer, ModelBlock attention, ModelBlock mlp);

// Makes a model with Llama's embedding, final norm and LM head. Its layers are Llama's, or those that
// `make_layer` returns.
ModelSpec llama_like(const LlamaOptions& options);
ModelSpec llama_like(const LlamaOptions& options, const std::function<ModelBlock(int32_t layer)>& make_layer);

}  // namespace infer_dist::models
