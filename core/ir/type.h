#pragma once

#include <string>
#include <utility>
#include <vector>

#include "core/base/dtype.h"
#include "core/ir/symbol.h"

namespace infer_dist {

// The element type and shape of a tensor. A default-constructed type converts to false, and stands for an
// optional operand that is left out.
class TensorType {
 public:
  TensorType() = default;
  TensorType(DType element, std::vector<Dim> dims) : dtype(element), shape(std::move(dims)), present_(true) {}

  explicit operator bool() const { return present_; }
  bool operator==(const TensorType&) const = default;

  // These two throw unless the tensor is a matrix with a constant number of columns.
  Dim rows() const;
  int64_t columns() const;

  int64_t elements(const Sizes& sizes) const;
  int64_t bytes(const Sizes& sizes) const { return elements(sizes) * size_of(dtype); }

  DType dtype = DType::float32;
  std::vector<Dim> shape;

 private:
  bool present_ = false;
};

// "bfloat16[T, 4096]", or "-" for an operand that is left out.
std::string describe(const TensorType& type);

}  // namespace infer_dist
