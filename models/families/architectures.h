#pragma once

#include "models/config.h"

namespace infer_dist::models {

// Refuses a config whose `architectures` is not a text generator. A classifier or a reward model has the
// `model_type` and most tensors of a generator, and would otherwise generate nonsense.
void require_generating_architecture(const Config& config);

}  // namespace infer_dist::models
