#pragma once

#include <cstdint>
#include <initializer_list>

#ifdef __CUDACC__
#define INFER_DIST_HOST_DEVICE __host__ __device__
#else
#define INFER_DIST_HOST_DEVICE
#endif

namespace infer_dist {

enum class DType {
  float32,
  float16,
  bfloat16,
  int32,
  uint8,
  float8_e4m3,
  float8_e5m2,
  int64,
  int8,
  int16,
  uint16,
  uint32,
  uint64,
  boolean,  // one byte, which is 0 or 1
};

// A non-owning, strided view with four axes. For a tensor with fewer, the last axes have length 1.
struct TensorView {
  void* data = nullptr;  // null means that the tensor is absent
  DType dtype = DType::float32;
  int64_t shape[4] = {1, 1, 1, 1};
  int64_t strides[4] = {0, 0, 0, 0};  // in elements; 0 broadcasts along the axis

  INFER_DIST_HOST_DEVICE bool present() const { return data != nullptr; }
  INFER_DIST_HOST_DEVICE int64_t offset(int64_t i, int64_t j = 0, int64_t k = 0, int64_t l = 0) const {
    return i * strides[0] + j * strides[1] + k * strides[2] + l * strides[3];
  }
};

// A contiguous, row-major view with up to four axes.
TensorView dense_view(void* data, DType dtype, std::initializer_list<int64_t> shape);

// The same elements with two axes exchanged. For example, swap axes 1 and 2 to pass a dense HND cache.
TensorView swap_axes(TensorView view, int first, int second);

}  // namespace infer_dist

#undef INFER_DIST_HOST_DEVICE
