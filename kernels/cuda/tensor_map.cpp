#include "kernels/cuda/tensor_map.h"

#include "core/base/error.h"
#include "kernels/cuda/context.h"

namespace infer_dist::kernels {

// The driver's function is looked up at run time, so that the program also starts on machines without a
// driver.
TensorMapEncoder::TensorMapEncoder() {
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

CUtensorMap TensorMapEncoder::map(void* data, std::span<const cuuint64_t> shape,
                                  std::span<const cuuint64_t> stride_bytes,
                                  std::span<const cuuint32_t> box) const {
  const cuuint32_t steps[] = {1, 1, 1, 1, 1};
  CUtensorMap map;
  const CUresult status =
      encode_(&map, CU_TENSOR_MAP_DATA_TYPE_UINT16, shape.size(), data, shape.data(), stride_bytes.data(),
              box.data(), steps, CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
              CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  if (status != CUDA_SUCCESS)
    throw Error("CUDA failed to encode a TMA tensor map, with error {}", static_cast<int>(status));
  return map;
}

}  // namespace infer_dist::kernels
