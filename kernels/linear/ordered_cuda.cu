#include "kernels/linear/fused/output.cuh"
#include "kernels/linear/ordered_cuda.h"
#include "kernels/linear/ordered_tile.cuh"

// Grids are tiles of outputs by tiles of rows. Past the matrix's end a tile repeats its last output or row.

namespace infer_dist {
namespace {

__global__ void __launch_bounds__(ordered_tile* ordered_tile) ordered_float32_kernel(FusedLinear layer) {
  const auto first_output = static_cast<int32_t>(blockIdx.x * ordered_tile);
  const int32_t row = static_cast<int32_t>(blockIdx.y * ordered_tile) + ordered_down();
  await_earlier_kernels();
  const float sum = ordered_float32_sum(
      layer.x.row<float>(min(row, layer.rows - 1)),
      layer.weight.row<float>(min(first_output + ordered_down(), layer.output.outputs - 1)), layer.width);
  const int32_t output = first_output + ordered_across();
  if (row < layer.rows && output < layer.output.outputs)
    layer.output.y.row<float>(row)[output] = sum + bias_of<float>(layer.output, output);
}

template <typename T>
__device__ void store_ordered_sum(const FusedLinear& layer, int32_t output, int32_t row, float sum) {
  if (output >= layer.output.outputs || row >= layer.rows) return;
  sum += bias_of<T>(layer.output, output);
  if (layer.output.kind == LinearOutput::Kind::float32) {
    layer.output.y.row<float>(row)[output] = sum;
  } else {
    layer.output.y.row<T>(row)[output] = static_cast<T>(sum);
  }
}

template <typename T, typename Shape>
__global__ void __launch_bounds__(ordered_threads) ordered_mma_kernel(FusedLinear layer) {
  const int32_t first_output = static_cast<int32_t>(blockIdx.x) * Shape::outputs;
  const int32_t first_row = static_cast<int32_t>(blockIdx.y) * Shape::rows;
  await_earlier_kernels();
  multiply_ordered_tile<Shape>(
      PlainSums<T>(),
      [&](int output) {
        return layer.weight.row<uint16_t>(min(first_output + output, layer.output.outputs - 1));
      },
      [&](int row) { return layer.x.row<uint16_t>(min(first_row + row, layer.rows - 1)); }, layer.width,
      [&](int output, int row, float sum, float other) {
        store_ordered_sum<T>(layer, first_output + output, first_row + row, sum);
        store_ordered_sum<T>(layer, first_output + output + 8, first_row + row, other);
      });
}

dim3 ordered_grid(const FusedLinear& layer, int outputs, int rows) {
  return dim3(ceil_div(layer.output.outputs, outputs), ceil_div(layer.rows, rows));
}

template <typename Shape>
void launch_ordered_mma(const FusedLinear& layer, const CudaContext& context) {
  launch_kernel(context,
                layer.dtype == DType::bfloat16 ? ordered_mma_kernel<Bfloat16, Shape>
                                               : ordered_mma_kernel<Float16, Shape>,
                {ordered_grid(layer, Shape::outputs, Shape::rows), ordered_threads}, layer);
}

}  // namespace

void launch_ordered(const FusedLinear& layer, const CudaContext& context) {
  if (layer.dtype == DType::float32) {
    launch_kernel(context, ordered_float32_kernel,
                  {ordered_grid(layer, ordered_tile, ordered_tile), ordered_tile * ordered_tile}, layer);
  } else if (layer.rows <= 2 * FewOrderedRows::rows) {
    launch_ordered_mma<FewOrderedRows>(layer, context);
  } else {
    launch_ordered_mma<ManyOrderedRows>(layer, context);
  }
}

}  // namespace infer_dist
