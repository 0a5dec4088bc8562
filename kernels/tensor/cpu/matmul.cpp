#include <algorithm>

#include "kernels/tensor/cpu/tensor_kernels.h"
#include "kernels/tensor/strided.h"

// The operands are [batch, rows, columns], as `assign_strides` leaves them. The inner loops want both with K
// contiguous, and a in float32. What is not is packed, one block of K at a time.

namespace infer_dist::kernels {
namespace {

constexpr int64_t matmul_packed_floats = (cpu_tile_rows + cpu_tile_columns) * linear_depth_block;

void multiply_tile(const CpuContext& cpu, const TensorArgs<op::MatMul>& args, int64_t batch, Range rows,
                   Range columns, const TileScratch& scratch) {
  const auto& [a, b, bias] = args.in;
  for (int64_t row = 0; row < rows.size(); ++row) {
    float* sums = scratch.sums + row * cpu_tile_columns;
    std::fill_n(sums, columns.size(), 0.F);
    if (bias) widen_elements(bias.data, bias.dtype, columns.begin, 1, columns.size(), sums);
  }
  const bool packs_a = a.dtype != DType::float32 || a.strides[2] != 1;
  const bool packs_b = b.strides[1] != 1;
  const int64_t whole = a.shape[2];
  const int64_t step = packs_a || packs_b ? linear_depth_block : whole;
  float* packed_b = scratch.packed + cpu_tile_rows * linear_depth_block;
  for (int64_t at = 0; at < whole; at += step) {
    const int64_t depth = std::min(step, whole - at);
    const int64_t first_a = batch * a.strides[0] + rows.begin * a.strides[1] + at * a.strides[2];
    const int64_t first_b = batch * b.strides[0] + at * b.strides[1] + columns.begin * b.strides[2];
    for (int64_t row = 0; packs_a && row < rows.size(); ++row)
      widen_elements(a.data, a.dtype, first_a + row * a.strides[1], a.strides[2], depth,
                     scratch.packed + row * depth);
    for (int64_t column = 0; packs_b && column < columns.size(); ++column)
      widen_elements(b.data, b.dtype, first_b + column * b.strides[2], b.strides[1], depth,
                     packed_b + column * depth);
    cpu.instructions->linear({.x = packs_a ? scratch.packed : static_cast<const float*>(a.data) + first_a,
                              .x_stride = packs_a ? depth : a.strides[1],
                              .weight = packs_b ? packed_b : element_address(b, first_b),
                              .weight_stride = packs_b ? depth : b.strides[2],
                              .weight_dtype = packs_b ? DType::float32 : b.dtype,
                              .sums = scratch.sums,
                              .sums_stride = cpu_tile_columns,
                              .rows = rows.size(),
                              .outputs = columns.size(),
                              .depth = depth,
                              .panel = scratch.panel});
  }
  const StridedView& y = args.out.y;
  for (int64_t row = 0; row < rows.size(); ++row) {
    float* sums = scratch.sums + row * cpu_tile_columns;
    if (args.op.activation)
      cpu.instructions->activate(*args.op.activation, sums, nullptr, sums, columns.size());
    narrow_elements(sums, columns.size(), y.data, y.dtype,
                    batch * y.strides[0] + (rows.begin + row) * y.strides[1] + columns.begin);
  }
}

}  // namespace

int64_t matmul_cpu_workspace(const CpuContext& cpu, const op::MatMul::Inputs<TensorType>&) {
  return TileScratch::bytes(cpu, matmul_packed_floats);
}

void matmul_cpu(const CpuContext& cpu, const TensorArgs<op::MatMul>& args) {
  const StridedView& y = args.out.y;
  const int64_t row_tiles = ceil_div(y.shape[1], cpu_tile_rows);
  // Tiles are narrower where there would be too few to keep all threads busy.
  const int64_t wanted = ceil_div(4 * int64_t{cpu.pool->threads()}, y.shape[0] * row_tiles);
  const int64_t width =
      std::min(round_up(ceil_div(y.shape[2], wanted), linear_panel_outputs), cpu_tile_columns);
  const int64_t column_tiles = ceil_div(y.shape[2], width);
  cpu.pool->run(y.shape[0] * row_tiles * column_tiles, [&](int64_t task, int thread) {
    const int64_t first_column = task % column_tiles * width;
    multiply_tile(cpu, args, task / column_tiles / row_tiles,
                  even_part(y.shape[1], row_tiles, task / column_tiles % row_tiles),
                  {first_column, std::min(first_column + width, y.shape[2])},
                  {args.workspace, thread, matmul_packed_floats});
  });
}

}  // namespace infer_dist::kernels
