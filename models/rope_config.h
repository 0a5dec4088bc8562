#pragma once

#include <map>

#include "models/blocks/rope.h"
#include "models/config.h"
#include "models/model_spec.h"

// Reads RoPE's settings, in the formats of transformers 4 and 5. Both `read_` functions update `info`: YaRN
// extends `max_positions`, LongRoPE sets `short_context`, and a setting without effect adds a warning.

namespace infer_dist::models {

enum class RopeScaling { none, linear, llama3, yarn, longrope };

// The scaling types that a family accepts, by their names in a config.
using RopeTypes = std::map<std::string, RopeScaling>;

// Where a family keeps its RoPE settings, and its defaults for absent ones.
struct RopeSource {
  double base = 10000;
  std::string base_key = "rope_theta";
  // The default for the fraction of each head that is rotated. Unset: the family only rotates whole heads.
  std::optional<double> fraction;
  std::string fraction_key = "partial_rotary_factor";
  RopeTypes types = {{"default", RopeScaling::none},
                     {"linear", RopeScaling::linear},
                     {"llama3", RopeScaling::llama3},
                     {"longrope", RopeScaling::longrope},
                     {"yarn", RopeScaling::yarn}};
  // The default for a top-level original_max_position_embeddings, in a family whose config has that field.
  std::optional<int32_t> original_length;
  // The config's rope_scaling or rope_parameters; set by the `read_` functions.
  std::optional<Config> parameters;
};

// For a family whose layers all have the same RoPE.
Rope read_rope(const Config& config, int32_t head_size, ModelInfo& info, RopeSource source = {});

struct RopeByLayerType {
  Rope full;
  Rope sliding;

  const Rope& for_window(int32_t window) const { return window > 0 ? sliding : full; }
};

// For a family whose sliding-window layers have RoPE of their own. An old-style `rope_scaling` then applies
// only to the layers with full attention.
RopeByLayerType read_rope_by_layer_type(const Config& config, int32_t head_size, ModelInfo& info,
                                        RopeSource full, RopeSource sliding);

}  // namespace infer_dist::models
