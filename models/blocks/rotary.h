#pragma once

#include <map>

#include "models/config.h"
#include "models/decoder_spec.h"

namespace infer_dist {

enum class RotaryScaling { none, linear, llama3, yarn, longrope };

// The types that a family takes, by their names in a config.
using RotaryTypes = std::map<std::string, RotaryScaling>;

// Where a family has its rotary settings, and its values for absent ones.
struct RotarySource {
  std::optional<Config> parameters;  // the type and its settings
  double base = 10000;
  RotaryTypes types = {{"default", RotaryScaling::none},
                       {"linear", RotaryScaling::linear},
                       {"llama3", RotaryScaling::llama3},
                       {"longrope", RotaryScaling::longrope},
                       {"yarn", RotaryScaling::yarn}};
  std::optional<int32_t> original_length;  // the default of a config's own original_max_position_embeddings
  bool may_be_partial = false;
};

// YaRN also extends the spec's `max_positions`, and LongRoPE sets its `short_context`.
RotarySpec read_rotary(const Config& config, const RotarySource& source, DecoderSpec& spec);

// The same for all layers, from `rope_theta` with `rope_scaling`, or from `rope_parameters`.
void add_rotary(const Config& config, DecoderSpec& spec, RotarySource source = {});

}  // namespace infer_dist
