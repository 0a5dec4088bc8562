#pragma once

#include "core/ir/weight_source.h"
#include "models/config.h"
#include "models/decoder_spec.h"

// Layers whose MLP is a mixture of experts.

namespace infer_dist {

// `defaults` with the config's counts of experts.
MixtureSpec read_mixture(const Config& config, MixtureSpec defaults);

// The pieces of each matrix, with one expert's rows below another's.
struct MixtureTensors {
  std::string router;  // a module, without the naming's prefix
  std::vector<WeightPiece> gate;
  std::vector<WeightPiece> up;
  std::vector<WeightPiece> down;
};

// A checkpoint has tensors for each expert, as they are published, or two for all, as transformers 5 holds
// them.
MixtureTensors find_mixture(const DecoderSpec& spec, size_t layer, const std::string& prefix,
                            const WeightSource* stored);

}  // namespace infer_dist
