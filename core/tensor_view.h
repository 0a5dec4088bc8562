#pragma once

#include <cstdint>

#include "core/dtype.h"
#include "core/host_device.h"

namespace infer_dist {

// Elements that something else owns, along four axes. An array with fewer leaves the last ones at length 1.
struct TensorView {
  void* data = nullptr;  // null: the tensor is absent
  DType dtype = DType::float32;
  int64_t shape[4] = {1, 1, 1, 1};
  int64_t strides[4] = {0, 0, 0, 0};  // in elements; 0 repeats a value along its axis

  INFER_DIST_SHARED bool present() const { return data != nullptr; }
  INFER_DIST_SHARED int64_t offset(int64_t i, int64_t j = 0, int64_t k = 0, int64_t l = 0) const {
    return i * strides[0] + j * strides[1] + k * strides[2] + l * strides[3];
  }
};

}  // namespace infer_dist
