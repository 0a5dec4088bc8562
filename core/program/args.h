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

}  // namespace infer_dist
