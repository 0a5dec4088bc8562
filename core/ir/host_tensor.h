#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "core/base/scalar.h"
#include "core/ir/extents.h"

namespace infer_dist {

// A dense, row-major tensor in host memory. Copies share their elements, which are aligned to their size.
struct HostTensor {
  DType dtype = DType::float32;
  Extents shape;
  std::shared_ptr<std::byte> data;

  static HostTensor zeros(DType dtype, Extents shape);
  static HostTensor copy_of(DType dtype, Extents shape, const void* elements);

  TensorType type() const { return tensor_type(dtype, shape); }
  int64_t elements() const { return count_elements(shape); }
  int64_t bytes() const { return elements() * size_of(dtype); }

  Scalar at(int64_t index) const { return load_scalar(data.get(), dtype, index); }
  // All elements, converted.
  std::vector<float> floats() const;
  std::vector<int64_t> integers() const;
  // Whether the two have the same type and bytes.
  bool has_same_elements(const HostTensor& other) const;
};

}  // namespace infer_dist
