#include "weights/quant/scales.h"

#include <algorithm>

#include "core/base/error.h"
#include "core/base/format.h"
#include "weights/loader/blocks.h"

namespace infer_dist::weights {
namespace {

// How many of `length` elements share a scale, if there are `count` scales. 0 if no known format has that
// many.
int64_t block_length(int64_t length, int64_t count) {
  if (count == 1) return length;
  if (count == length) return 1;
  return count == ceil_div(length, fp8_block_size) ? fp8_block_size : 0;
}

// Calls body(index, inputs) for each quantisation group of the weight's row that the piece reaches. `inputs`
// are the piece's inputs in that group, counted from its first.
template <typename Body>
void for_each_block(const WeightPiece& piece, int64_t block, const Body& body) {
  const int64_t inputs = (piece.transposed ? piece.rows : piece.columns).size();
  for (int64_t index = piece.to_column / block; index * block < piece.to_column + inputs; ++index) {
    const int64_t first = index * block - piece.to_column;
    body(index, intersect({first, first + block}, {0, inputs}));
  }
}

}  // namespace

StoredScales::StoredScales(const WeightSource& source, const TensorInfo& tensor)
    : source_(source),
      scales_(source.find(tensor.name + suffix)),
      matrix_rows_(tensor.rows()),
      block_rows_(tensor.rows()),
      block_columns_(tensor.columns()) {
  if (scales_ == nullptr) scales_ = source.find(tensor.name + suffix + "_inv");
  if (scales_ == nullptr) {
    throw InputError("{}: tensor {} is in FP8, but there is no {}", source.description(), quote(tensor.name),
                     quote(tensor.name + suffix));
  }
  if (!is_float(scales_->dtype)) {
    throw InputError("{}: tensor {} is of type {}, and scales must be float32, float16 or bfloat16",
                     source.description(), quote(scales_->name), name_of(scales_->dtype));
  }
  if (scales_->rows() * scales_->columns() == 1) return;

  const std::vector<int64_t>& shape = tensor.shape;
  const bool is_grid = shape.size() >= 2 && shape.size() == scales_->shape.size() &&
                       std::equal(shape.begin(), shape.end() - 2, scales_->shape.begin());
  if (is_grid) {
    matrix_rows_ = shape.rbegin()[1];
    block_rows_ = block_length(matrix_rows_, scales_->shape.rbegin()[1]);
    block_columns_ = block_length(tensor.columns(), scales_->columns());
  }
  if (!is_grid || block_rows_ == 0 || block_columns_ == 0) {
    throw InputError("{}: tensor {} has shape {}, which gives no scales for a tensor of shape {}",
                     source.description(), quote(scales_->name), describe_shape(scales_->shape),
                     describe_shape(shape));
  }
}

std::pair<int64_t, int64_t> StoredScales::place_of(const WeightPiece& piece, int64_t output,
                                                   int64_t input) const {
  const int64_t row = piece.rows.begin + (piece.transposed ? input : output);
  const int64_t column = piece.columns.begin + (piece.transposed ? output : input);
  return {row / matrix_rows_ * ceil_div(matrix_rows_, block_rows_) + row % matrix_rows_ / block_rows_,
          column / block_columns_};
}

void StoredScales::check(const WeightPiece& piece, int64_t block) const {
  for_each_block(piece, block, [&](int64_t, Range inputs) {
    if (place_of(piece, 0, inputs.begin) == place_of(piece, 0, inputs.end - 1)) return;
    throw InputError("{}: tensor {} has shape {}, which is more scales for each output than config.json says",
                     source_.description(), quote(scales_->name), describe_shape(scales_->shape));
  });
}

void StoredScales::place(const WeightPiece& piece, const WeightSpec& spec, float* first_row) const {
  const int64_t outputs = (piece.transposed ? piece.columns : piece.rows).size();
  const int64_t inputs = (piece.transposed ? piece.rows : piece.columns).size();
  const auto first = place_of(piece, 0, 0);
  const auto last = place_of(piece, outputs - 1, inputs - 1);
  const Range rows{first.first, last.first + 1};
  const Range columns{first.second, last.second + 1};
  const std::vector<float> scales = read_floats(source_, *scales_, rows, columns);
  for (int64_t output = 0; output < outputs; ++output) {
    for_each_block(piece, spec.scheme->group, [&](int64_t index, Range block) {
      const auto [row, column] = place_of(piece, output, block.begin);
      first_row[output * spec.columns + index] =
          scales[(row - rows.begin) * columns.size() + column - columns.begin];
    });
  }
}

}  // namespace infer_dist::weights
