#pragma once

#include <span>

#include "core/ir/weight_spec.h"
#include "weights/formats/checkpoint.h"

namespace infer_dist::weights {

// A view of `source` in which the tensors of these pieces are quantised by the default QuantScheme, and whose
// config.json says so. Tensors are quantised as they are read, and `source` must outlive the result.
std::unique_ptr<Checkpoint> quantize_checkpoint(const Checkpoint& source,
                                                std::span<const WeightPiece> pieces);

}  // namespace infer_dist::weights
