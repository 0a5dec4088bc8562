#pragma once

#include "core/ir/weight_source.h"
#include "core/ir/weight_spec.h"

namespace infer_dist::weights {

// The scales that a checkpoint stores beside a quantised tensor. There may be one for the whole tensor, one
// for each row or column, or one for each block of 128 by 128. The kernels want one for each row and group of
// a rank's weight.
class StoredScales {
 public:
  // The name of the scale tensor is that of the quantised tensor plus this suffix. Some checkpoints use
  // "_scale_inv" instead. Despite that name, those are the same multipliers and are not inverted.
  static constexpr auto suffix = "_scale";

  // Missing scales, or scales of any other shape, are an InputError.
  StoredScales(const WeightSource& source, const TensorInfo& tensor);

  // Throws an InputError if the stored scale changes within one of the piece's groups of `block` inputs.
  void check(const WeightPiece& piece, int64_t block) const;
  // Writes the piece's scales into the matrix of scales that `spec` describes. `first_row` points to that
  // matrix's row for the piece's first output channel.
  void place(const WeightPiece& piece, const WeightSpec& spec, float* first_row) const;

 private:
  // The row and column of the stored scale for a weight element. `output` (along N) and `input` (along K)
  // count from the start of the piece.
  std::pair<int64_t, int64_t> place_of(const WeightPiece& piece, int64_t output, int64_t input) const;

  const WeightSource& source_;
  const TensorInfo* scales_;
  // The rows of one matrix. A tensor of stacked MoE experts holds several matrices, each with its own grid of
  // scale blocks.
  int64_t matrix_rows_;
  int64_t block_rows_;
  int64_t block_columns_;
};

}  // namespace infer_dist::weights
