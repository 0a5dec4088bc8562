#pragma once

#include <span>

#include "core/memory.h"
#include "core/progress.h"
#include "core/weight_source.h"
#include "core/weight_spec.h"

namespace infer_dist {

// Throws an InputError when a tensor is missing, has another shape or is not of a float type. Reads no data.
void check_weights(const WeightSource& source, std::span<const WeightSpec> specs);

// Makes the same checks, then fills every byte of every target. The first error stops all threads. A finite
// value that float16 cannot hold is an InputError.
void load_weights(const WeightSource& source, std::span<const WeightTarget> targets, Memory& memory,
                  int threads, Progress& progress);

}  // namespace infer_dist
