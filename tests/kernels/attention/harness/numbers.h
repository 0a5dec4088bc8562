#pragma once

#include <functional>
#include <vector>

#include "core/base/dtype.h"

// Helpers that generate and check large amounts of test data quickly.

namespace infer_dist::kernels {

// Calls body(index) for each index, on all cores.
void in_parallel(int64_t count, const std::function<void(int64_t)>& body);

// Random numbers from -1 to 1 that are exact in `dtype`. The same `key` gives the same row.
std::vector<float> noise_row(std::initializer_list<uint64_t> key, int64_t size, DType dtype = DType::float32);

}  // namespace infer_dist::kernels
