#pragma once

#include <functional>
#include <vector>

#include "core/base/dtype.h"

// For making and checking many numbers quickly.

namespace infer_dist {

// Calls body(index) for each index, on all cores.
void in_parallel(int64_t count, const std::function<void(int64_t)>& body);

// Numbers from -1 to 1 that `dtype` holds exactly, and that depend on `key` alone.
std::vector<float> noise_row(std::initializer_list<uint64_t> key, int64_t size, DType dtype = DType::float32);

}  // namespace infer_dist
