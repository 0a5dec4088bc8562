#pragma once

#include "models/config.h"
#include "models/decoder_spec.h"

namespace infer_dist {

// From `quantization_config`; unset without one. Any format but FP8 with scaled activations is refused by
// name.
std::optional<QuantizationSpec> read_quantization(const Config& config);

// From the hf_quant_config.json that NVIDIA's ModelOpt writes instead of a `quantization_config`.
std::optional<QuantizationSpec> read_modelopt_quantization(const Config& file);

}  // namespace infer_dist
