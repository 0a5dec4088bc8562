#pragma once

#include <utility>

#include "core/base/error.h"
#include "core/ir/op_rules.h"
#include "core/ir/type.h"

// What an op's `infer` rule works with.

namespace infer_dist {

struct InputType : TensorType {
  int32_t position = 0;  // among the node's inputs
};

// Where a view lies in its base: it starts at index `start` of `axis`, and has the base's strides.
struct ViewOrigin {
  int32_t axis = 0;
  int64_t start = 0;
};

// A new dense tensor, or else a view of one of the inputs. A default-constructed one is an absent output.
struct OutputType {
  OutputType() = default;
  OutputType(TensorType dense) : type(std::move(dense)) {}
  OutputType(const InputType& like) : type(like) {}
  OutputType(TensorType part, const InputType& base, ViewOrigin at)
      : type(std::move(part)), base_position(base.position), origin(at) {}

  TensorType type;
  int32_t base_position = -1;  // of the input that it is a view of, if any
  ViewOrigin origin;
};

// An input that the op updates. Readers of the output are thereby ordered after the write.
inline OutputType in_place(const InputType& input) { return {input, input, {}}; }

inline TensorType matrix_type(DType dtype, Dim rows, int64_t columns) { return {dtype, {rows, columns}}; }

// The graph puts the node's name and its inputs' types before `rule`.
inline void expect(bool holds, const char* message) {
  if (!holds) throw Error("{}", message);
}

inline void expect_vector(const TensorType& vector, DType dtype, int64_t width) {
  const TensorType expected = matrix_type(dtype, 1, width);
  if (vector != expected) throw Error("a vector must be {}, not {}", describe(expected), describe(vector));
}

}  // namespace infer_dist
