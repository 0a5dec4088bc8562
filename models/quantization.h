#pragma once

#include "models/config.h"

namespace infer_dist {

// Describes a checkpoint whose matrices are in FP8 (e4m3).
struct QuantizationSpec {
  int32_t block = 0;  // how many inputs share a scale; 0: all of them
};

// From `quantization_config`; unset without one. Any format but FP8 with scaled activations is refused by
// name.
std::optional<QuantizationSpec> read_quantization(const Config& config);

// From the hf_quant_config.json that NVIDIA's ModelOpt writes instead of a `quantization_config`.
std::optional<QuantizationSpec> read_modelopt_quantization(const Config& file);

}  // namespace infer_dist
