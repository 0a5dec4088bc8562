#pragma once

#include <functional>

#include "models/blocks/moe.h"
#include "models/config.h"
#include "models/model_spec.h"

// Settings of config.json that several families read in the same way.

namespace infer_dist::models {

// Upper bounds, so that a damaged config cannot ask for a graph that exhausts the host's memory.
constexpr int32_t most_layers = 1024;
constexpr int32_t most_heads = 4096;
constexpr int32_t largest_head = 4096;

// Multi-head attention without GQA, whose heads divide the hidden size among them.
HeadShape read_mha_heads(const Config& config, const std::string& key, int32_t fallback, int32_t hidden_size);

// `sliding_window`, or 0 if that is null.
int32_t read_window(const Config& config, int32_t fallback);

// Each layer's window: `window` for the sliding layers, and 0 for the others. `layer_types` says which layers
// slide; if the config lacks that key, the function `slides` decides.
std::vector<int32_t> read_layer_windows(const Config& config, int32_t layers, int32_t window,
                                        const std::function<bool(int32_t layer)>& slides);

// An activation function, by its name in transformers.
op::Activation read_activation(const Config& config, const std::string& key, const std::string& fallback);

// Returns `defaults`, with the number of experts and the top-k replaced by the config's where it has them.
MoeRouting read_routing(const Config& config, MoeRouting defaults);

// Refuses the settings that transformers applies to a model of any family, but that no family here
// implements.
void refuse_unsupported_settings(const Config& config);

}  // namespace infer_dist::models
