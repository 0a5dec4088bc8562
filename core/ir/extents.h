#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "core/ir/type.h"

namespace infer_dist {

// A shape without symbols, or a list with an integer for each axis, such as strides.
using Extents = std::vector<int64_t>;

// Throws if a dimension is symbolic.
Extents extents_of(const TensorType& type);
TensorType tensor_type(DType dtype, std::span<const int64_t> shape);

// The number of elements. Throws an InputError if a dimension is negative, or if those that are not zero
// multiply to more than 2^40. So sizes and offsets that derive from a counted shape cannot overflow.
int64_t count_elements(std::span<const int64_t> shape);

Extents dense_strides(std::span<const int64_t> shape);
// "[2, 3]"
std::string describe_extents(std::span<const int64_t> values);

}  // namespace infer_dist
