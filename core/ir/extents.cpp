#include "core/ir/extents.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "core/base/error.h"

namespace infer_dist {

Extents extents_of(const TensorType& type) {
  if (!type) throw Error("an operand is missing");
  Extents shape;
  for (const Dim& dim : type.shape) {
    if (!dim.is_constant()) throw Error("{} has a symbolic dimension", describe(type));
    shape.push_back(dim.factor);
  }
  return shape;
}

TensorType tensor_type(DType dtype, std::span<const int64_t> shape) {
  count_elements(shape);
  return {dtype, {shape.begin(), shape.end()}};
}

int64_t count_elements(std::span<const int64_t> shape) {
  constexpr int64_t most = int64_t{1} << 40;
  int64_t count = 1;
  for (const int64_t size : shape) {
    if (size < 0) throw InputError("the shape {} has a negative dimension", describe_extents(shape));
    if (size > most / count) throw InputError("the shape {} has over 2^40 elements", describe_extents(shape));
    count *= std::max<int64_t>(size, 1);
  }
  return std::ranges::count(shape, 0) > 0 ? 0 : count;
}

Extents dense_strides(std::span<const int64_t> shape) {
  Extents strides(shape.size());
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0; stride *= shape[axis]) strides[axis] = stride;
  return strides;
}

std::string describe_extents(std::span<const int64_t> values) {
  return fmt::format("[{}]", fmt::join(values, ", "));
}

}  // namespace infer_dist
