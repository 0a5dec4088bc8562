#pragma once

#include "core/ir/weight_source.h"
#include "core/ir/weight_spec.h"

namespace infer_dist {

// The scales that a checkpoint keeps beside an e4m3 tensor: one in all, one for each row or column, or one
// for each block of 128 by 128. An element stands for its value times its scale.
class StoredScales {
 public:
  // What follows the tensor's name in that of its scales. Some checkpoints have "_scale_inv" for the same.
  static constexpr auto suffix = "_scale";

  // Scales that are absent, or whose shape is none of those, are an InputError.
  StoredScales(const WeightSource& source, const TensorInfo& tensor);

  // An InputError unless every block of the piece's rows, in the weight of scales, has a single one.
  void check(const WeightPiece& piece, int64_t block) const;
  // Writes the piece's scales to a dense weight of them. `first_row` is that of the piece's first.
  void place(const WeightPiece& piece, const WeightSpec& spec, float* first_row) const;

 private:
  // For an output and an input of the piece, counted from its first.
  std::pair<int64_t, int64_t> place_of(const WeightPiece& piece, int64_t output, int64_t input) const;

  const WeightSource& source_;
  const TensorInfo* scales_;
  // A stacked tensor is several matrices, each with its own grid of blocks.
  int64_t matrix_rows_;
  int64_t block_rows_;
  int64_t block_columns_;
};

}  // namespace infer_dist
