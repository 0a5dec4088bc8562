#pragma once

#include "models/config.h"
#include "models/decoder_spec.h"

namespace infer_dist {

// From `quantization_config`; unset without one. Any format but FP8 with scaled activations is refused by
// name.
std::optional<QuantizationSpec> read_quantization(const Config& config);

}  // namespace infer_dist
