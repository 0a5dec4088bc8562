#include "kernels/attention/hopper/cache_map.h"

#include <algorithm>
#include <array>

#include "core/error.h"
#include "kernels/cuda/context.h"

namespace infer_dist {
namespace {

constexpr int64_t element_bytes = 2;

// The stride of an axis of length 1 may be anything, and the engine wants one that it could follow.
cuuint64_t stride_bytes(const TensorView& cache, int axis) {
  return cache.shape[axis] == 1 ? 16 : cache.strides[axis] * element_bytes;
}

}  // namespace

// The program does not link the driver, so that it starts where there is none.
CacheMapper::CacheMapper() {
  void* function = nullptr;
  cudaDriverEntryPointQueryResult found{};
#if CUDART_VERSION >= 12050
  check_cuda(
      cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &function, 12000, cudaEnableDefault, &found),
      "looking for tensor maps");
#else
  check_cuda(cudaGetDriverEntryPoint("cuTensorMapEncodeTiled", &function, cudaEnableDefault, &found),
             "looking for tensor maps");
#endif
  if (found != cudaDriverEntryPointSuccess) throw Error("the CUDA driver has no tensor maps");
  encode_ = reinterpret_cast<decltype(encode_)>(function);
}

bool CacheMapper::accepts(const TensorView& cache) {
  return std::ranges::all_of(std::array{0, 1, 2}, [&](int axis) {
    const cuuint64_t stride = stride_bytes(cache, axis);
    return cache.shape[axis] > 0 && stride > 0 && stride < cuuint64_t{1} << 40;
  });
}

CUtensorMap CacheMapper::map(const TensorView& cache, int32_t box_keys) const {
  const auto length = [&](int axis) {
    return static_cast<cuuint64_t>(std::min<int64_t>(cache.shape[axis], INT32_MAX));
  };
  const cuuint64_t shape[] = {length(3), length(1), length(2), length(0)};
  const cuuint64_t strides[] = {stride_bytes(cache, 1), stride_bytes(cache, 2), stride_bytes(cache, 0)};
  const cuuint32_t box[] = {64, static_cast<cuuint32_t>(box_keys), 1, 1};
  const cuuint32_t steps[] = {1, 1, 1, 1};
  CUtensorMap map;
  const CUresult status = encode_(&map, CU_TENSOR_MAP_DATA_TYPE_UINT16, 4, cache.data, shape, strides, box,
                                  steps, CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
                                  CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  if (status != CUDA_SUCCESS)
    throw Error("CUDA failed to map a KV cache, with error {}", static_cast<int>(status));
  return map;
}

}  // namespace infer_dist
