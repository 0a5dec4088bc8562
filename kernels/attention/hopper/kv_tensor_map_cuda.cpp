#include "kernels/attention/hopper/kv_tensor_map.h"

#include <algorithm>
#include <array>

namespace infer_dist::kernels {
namespace {

// An axis of length 1 may have any stride, but TMA still requires a valid one.
cuuint64_t stride_bytes(const TensorView& cache, int axis) {
  return cache.shape[axis] == 1 ? 16 : cache.strides[axis] * size_of(cache.dtype);
}

}  // namespace

bool KvTensorMapEncoder::accepts(const TensorView& cache) {
  return std::ranges::all_of(std::array{0, 1, 2}, [&](int axis) {
    const cuuint64_t stride = stride_bytes(cache, axis);
    return cache.shape[axis] > 0 && stride > 0 && stride < cuuint64_t{1} << 40;
  });
}

CUtensorMap KvTensorMapEncoder::map(const TensorView& cache, int32_t box_keys) const {
  const auto length = [&](int axis) {
    return static_cast<cuuint64_t>(std::min<int64_t>(cache.shape[axis], INT32_MAX));
  };
  const cuuint64_t shape[] = {length(3) * size_of(cache.dtype) / 2, length(1), length(2), length(0)};
  const cuuint64_t strides[] = {stride_bytes(cache, 1), stride_bytes(cache, 2), stride_bytes(cache, 0)};
  const cuuint32_t box[] = {TensorMapEncoder::box_columns, static_cast<cuuint32_t>(box_keys), 1, 1};
  return encoder_.map(cache.data, shape, strides, box);
}

}  // namespace infer_dist::kernels
