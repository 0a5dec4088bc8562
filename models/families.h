#pragma once

#include "models/config.h"
#include "models/decoder_spec.h"

// Each family fills a spec from its config, with transformers' defaults for absent keys.

namespace infer_dist {

DecoderSpec describe_gpt2(const Config& config);
DecoderSpec describe_llama(const Config& config);

constexpr int32_t most_layers = 1024;
constexpr int32_t most_heads = 4096;
constexpr int32_t largest_head = 4096;

// By transformers' name for it.
op::Activation read_activation(const Config& config, const std::string& key, const std::string& fallback);

// The rotary frequencies, from `rope_theta` with `rope_scaling`, or from `rope_parameters`.
std::vector<float> read_rotary_frequencies(const Config& config, int32_t head_size);

}  // namespace infer_dist
