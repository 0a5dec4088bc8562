#pragma once

#include "core/base/dtype.h"
#include "core/ir/op_rules.h"

namespace infer_dist::op {

// Dynamic quantisation of a GEMM's input. x is placed at `first_column` of a row of `width` zeros, so that
// its groups line up with those of a weight shard that begins inside a group. Each group is then divided by
// the scale that makes it fill the range of `dtype`.
struct Quantize {
  static constexpr auto name = "quantize";
  static constexpr int64_t row_alignment = 16;  // TMA and cuBLASLt need rows of whole 16-byte words
  int64_t first_column = 0;
  int64_t width = 0;
  // Columns that share a scale: `width` for one scale per token, or `fp8_block_size`.
  int64_t group = 0;
  DType dtype = DType::float8_e4m3;

  template <typename T>
  using Inputs = OneInput<T>;
  template <typename T>
  struct Outputs {
    T elements;  // [rows, width]
    T scales;    // [rows, groups] in float32
  };

  Outputs<OutputType> infer(const Inputs<InputType>& in) const;
  void partition(Partitioner& p, const Inputs<ValueId>& in) const;
  std::string attributes() const;

  constexpr int64_t groups() const { return width / group; }
};

// For the `infer` of Linear and ExpertLinear: checks the types of a quantised x and weight, and of their
// scales.
void expect_scaled_pair(const InputType& x, const InputType& x_scales, const InputType& weight,
                        const InputType& weight_scales);

}  // namespace infer_dist::op
