#pragma once

#include <span>

#include "core/program/communicator.h"

namespace infer_dist::dist {

// Reduces one array from each rank, in the order of the ranks. 16-bit floats are combined in float32 and
// rounded once. `output` may be one of the inputs.
void reduce_on_host(std::span<const void* const> inputs, void* output, int64_t count, DType dtype,
                    Reduction reduction);

}  // namespace infer_dist::dist
