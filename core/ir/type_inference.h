#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "core/base/error.h"
#include "core/ir/op_rules.h"
#include "core/ir/type.h"

// The arguments, results and checks of an op's `infer` function, which does type and shape inference.

namespace infer_dist {

struct InputType : TensorType {
  int32_t position = 0;  // among the node's inputs
};

// Where a view lies in its base: it starts at index `start` of `axis`, and has the base's strides. With
// `strides`, it has those instead, and starts `start` elements after the base's first.
struct ViewOrigin {
  int32_t axis = 0;
  int64_t start = 0;
  std::optional<std::vector<int64_t>> strides;
};

// The type of an op's output, which is either a new dense tensor or a view of one of the inputs. A
// default-constructed OutputType is an optional output that is absent.
struct OutputType {
  OutputType() = default;
  OutputType(TensorType dense) : type(std::move(dense)) {}
  OutputType(const InputType& like) : type(like) {}
  OutputType(TensorType part, const InputType& base, ViewOrigin at)
      : type(std::move(part)), base_position(base.position), origin(std::move(at)) {}

  TensorType type;
  int32_t base_position = -1;  // for a view, the position of its base among the inputs; otherwise -1
  ViewOrigin origin;
};

// The output for an input that the op updates in place. Later nodes read this output instead of the input,
// which orders them after the write.
inline OutputType in_place(const InputType& input) { return {input, input, {}}; }

inline TensorType matrix_type(DType dtype, Dim rows, int64_t columns) { return {dtype, {rows, columns}}; }

// Throws `message` unless the condition holds. The message should say what the operand must be. Graph
// prefixes it with the node's name and the inputs' actual types.
inline void expect(bool holds, const char* message) {
  if (!holds) throw Error("{}", message);
}

// Throws unless `vector` is a [1, width] matrix of this dtype, as biases and norm weights are.
inline void expect_vector(const TensorType& vector, DType dtype, int64_t width) {
  const TensorType expected = matrix_type(dtype, 1, width);
  if (vector != expected) throw Error("a vector must be {}, not {}", describe(expected), describe(vector));
}

}  // namespace infer_dist
