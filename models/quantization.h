#pragma once

#include <optional>

#include "core/ir/quant_scheme.h"
#include "core/ir/weight_source.h"
#include "models/config.h"

// The importers of quantised checkpoints. Each turns one format's description into a QuantScheme, and refuses
// by name the settings that no kernel takes.

namespace infer_dist::models {

// From config.json's `quantization_config`; unset without one.
std::optional<QuantScheme> read_quantization(const Config& config);

// From hf_quant_config.json, which NVIDIA's ModelOpt writes instead of a `quantization_config`.
std::optional<QuantScheme> read_modelopt_quantization(const Config& file);

// The scheme of one stored matrix, given the scheme that the checkpoint declares. Any layer may have been
// left unquantised, so the tensor's type decides. A checkpoint that declares nothing is taken to have the
// default scheme.
std::optional<QuantScheme> scheme_of_tensor(const TensorInfo& tensor,
                                            const std::optional<QuantScheme>& declared);

}  // namespace infer_dist::models
