#pragma once

#include <functional>

#include "models/config.h"
#include "models/decoder_spec.h"

// What several families share.

namespace infer_dist {

constexpr int32_t most_layers = 1024;
constexpr int32_t most_heads = 4096;
constexpr int32_t largest_head = 4096;

// A family's values for absent keys. As they stand, they are Llama's.
struct LlamaDefaults {
  int32_t vocabulary = 32000;
  int32_t hidden_size = 4096;
  int32_t mlp_width = 11008;
  int32_t layers = 32;
  int32_t query_heads = 32;
  std::optional<int32_t> kv_heads;   // unset: as many as query heads
  std::optional<int32_t> head_size;  // unset: the hidden size's share
  int32_t max_positions = 2048;
  double epsilon = 1e-6;
  const char* activation_key = "hidden_act";
  const char* activation = "silu";
  bool tied_head = false;
};

// Llama's sizes and tensors, as yet without biases, windows and rotary embedding.
DecoderSpec read_llama_layout(const Config& config, const LlamaDefaults& defaults);

// The name of a module in a layer of that layout.
std::string module_of_layer(size_t layer, std::string_view module);

// On all four projections, if `attention_bias` says so.
void read_attention_biases(const Config& config, DecoderSpec& spec);

void add_head_norms(DecoderSpec& spec);

// `sliding_window`, or 0 for none.
int32_t read_window(const Config& config, int32_t fallback);

// Gives `window` to the layers that `layer_types` calls sliding, or without that list to those that `slides`.
void assign_windows(const Config& config, DecoderSpec& spec, int32_t window,
                    const std::function<bool(int32_t layer)>& slides);

// By transformers' name for it.
op::Activation read_activation(const Config& config, const std::string& key, const std::string& fallback);

// Refuses the settings that change any family in ways that the decoder cannot follow.
void refuse_foreign_settings(const Config& config);

}  // namespace infer_dist
