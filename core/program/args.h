#pragma once

#include <cstdint>

#include "core/base/dtype.h"
#include "core/ir/op_rules.h"
#include "core/ir/symbol.h"

// What a kernel is called with: plain structs, which say nothing of graphs or of any other op.

namespace infer_dist {

// A row-major matrix in device memory, at the sizes of one launch. An absent operand converts to false.
struct MatrixView {
  void* data = nullptr;
  DType dtype = DType::float32;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t stride = 0;  // elements from one row to the next
  Symbol row_symbol;   // the symbol that `rows` is a multiple of, if any

  explicit operator bool() const { return data != nullptr; }

  template <typename T>
  T* as() const {
    return static_cast<T*>(data);
  }
  template <typename T = float>
  T* row(int64_t index) const {
    return reinterpret_cast<T*>(as<char>() + index * stride * size_of(dtype));
  }
};

// One node's attributes and operands. Inputs may be strided. Outputs are dense, and overlap no input unless
// the op updates that input in place.
template <typename Kind>
struct Args {
  Kind op;
  InputsOf<Kind, MatrixView> in;
  OutputsOf<Kind, MatrixView> out;
  void* workspace = nullptr;  // scratch memory of Target::workspace_bytes, valid while the node runs
};

constexpr int32_t max_axes = 8;

// A tensor of constant shape in device memory. An absent operand converts to false.
struct StridedView {
  void* data = nullptr;
  DType dtype = DType::float32;
  bool present = false;  // an empty tensor may have no address
  int32_t axes = 0;
  int64_t shape[max_axes] = {};
  int64_t strides[max_axes] = {};  // in elements; they may be zero or negative

  INFER_DIST_HOST_DEVICE_INLINE explicit operator bool() const { return present; }

  INFER_DIST_HOST_DEVICE_INLINE int64_t elements() const {
    int64_t count = 1;
    for (int32_t axis = 0; axis < axes; ++axis) count *= shape[axis];
    return count;
  }
};

// Like Args, for the ops of core/ops/tensor, whose operands have any number of axes.
template <typename Kind>
struct TensorArgs {
  const Kind& op;
  InputsOf<Kind, StridedView> in;
  OutputsOf<Kind, StridedView> out;
  void* workspace = nullptr;
};

}  // namespace infer_dist
