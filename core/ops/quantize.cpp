#include "core/ops/quantize.h"

#include "core/passes/partition.h"

namespace infer_dist::op {

Quantize::Outputs<OutputType> Quantize::infer(const Inputs<InputType>& in) const {
  expect(dtype == DType::float8_e4m3, "dtype must be float8_e4m3fn, the only one with a kernel");
  expect(is_float(in.x.dtype) && first_column >= 0 && first_column + in.x.columns() <= width &&
             width % row_alignment == 0 && group > 0 && width % group == 0 &&
             (group == width || group == fp8_block_size),
         "x must be floats that fit the padded width, which must be aligned and hold whole groups");
  return {matrix_type(dtype, in.x.rows(), width), matrix_type(DType::float32, in.x.rows(), groups())};
}

void Quantize::partition(Partitioner& p, const Inputs<ValueId>&) const { p.replicate(); }

std::string Quantize::attributes() const {
  return fmt::format("first_column={} group={}", first_column, group);
}

void expect_scaled_pair(const InputType& x, const InputType& x_scales, const InputType& weight,
                        const InputType& weight_scales) {
  const int64_t groups = x_scales.columns();
  expect(is_float8(x.dtype) && weight.dtype == x.dtype &&
             x_scales == matrix_type(DType::float32, x.rows(), groups) &&
             weight_scales == matrix_type(DType::float32, weight.rows(), groups),
         "x and weight must be quantised alike, each with a float32 scale for each group of a row");
}

}  // namespace infer_dist::op
