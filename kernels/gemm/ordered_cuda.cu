#include "kernels/gemm/fused/epilogue.cuh"
#include "kernels/gemm/ordered_cuda.h"
#include "kernels/gemm/ordered_tile.cuh"

// The ordered GEMM; ordered_tile.cuh has its main loop. The grid is [tiles of N, tiles of M]. A tile that
// overhangs a matrix re-reads its last row, and those results are not stored.

namespace infer_dist::kernels {
namespace {

__global__ void __launch_bounds__(ordered_tile* ordered_tile) ordered_float32_kernel(FusedGemm gemm) {
  const auto first_output = static_cast<int32_t>(blockIdx.x * ordered_tile);
  const int32_t row = static_cast<int32_t>(blockIdx.y * ordered_tile) + ordered_thread_row();
  pdl_trigger_and_wait();
  const float sum = ordered_float32_sum(
      gemm.x.row<float>(min(row, gemm.rows - 1)),
      gemm.weight.row<float>(min(first_output + ordered_thread_row(), gemm.epilogue.outputs - 1)),
      gemm.width);
  const int32_t output = first_output + ordered_thread_column();
  if (row < gemm.rows && output < gemm.epilogue.outputs)
    gemm.epilogue.y.row<float>(row)[output] = sum + bias_of<float>(gemm.epilogue, output);
}

template <typename T>
__device__ void store_ordered_sum(const FusedGemm& gemm, int32_t output, int32_t row, float sum) {
  if (output >= gemm.epilogue.outputs || row >= gemm.rows) return;
  sum += bias_of<T>(gemm.epilogue, output);
  if (gemm.epilogue.kind == Epilogue::Kind::float32) {
    gemm.epilogue.y.row<float>(row)[output] = sum;
  } else {
    gemm.epilogue.y.row<T>(row)[output] = static_cast<T>(sum);
  }
}

template <typename T, typename Shape>
__global__ void __launch_bounds__(ordered_threads) ordered_mma_kernel(FusedGemm gemm) {
  const int32_t first_output = static_cast<int32_t>(blockIdx.x) * Shape::outputs;
  const int32_t first_row = static_cast<int32_t>(blockIdx.y) * Shape::rows;
  pdl_trigger_and_wait();
  multiply_ordered_tile<Shape>(
      PlainAccumulation<T>(),
      [&](int output) {
        return gemm.weight.row<uint16_t>(min(first_output + output, gemm.epilogue.outputs - 1));
      },
      [&](int row) { return gemm.x.row<uint16_t>(min(first_row + row, gemm.rows - 1)); }, gemm.width,
      [&](int output, int row, float sum, float other) {
        store_ordered_sum<T>(gemm, first_output + output, first_row + row, sum);
        store_ordered_sum<T>(gemm, first_output + output + 8, first_row + row, other);
      });
}

dim3 ordered_grid(const FusedGemm& gemm, int outputs, int rows) {
  return dim3(ceil_div(gemm.epilogue.outputs, outputs), ceil_div(gemm.rows, rows));
}

template <typename Shape>
void launch_ordered_mma(const FusedGemm& gemm, const CudaContext& context) {
  launch_kernel(context,
                gemm.dtype == DType::bfloat16 ? ordered_mma_kernel<Bfloat16, Shape>
                                              : ordered_mma_kernel<Float16, Shape>,
                {ordered_grid(gemm, Shape::outputs, Shape::rows), ordered_threads}, gemm);
}

}  // namespace

void launch_ordered_gemm(const FusedGemm& gemm, const CudaContext& context) {
  if (gemm.dtype == DType::float32) {
    launch_kernel(context, ordered_float32_kernel,
                  {ordered_grid(gemm, ordered_tile, ordered_tile), ordered_tile * ordered_tile}, gemm);
  } else if (gemm.rows <= 2 * FewOrderedRows::rows) {
    launch_ordered_mma<FewOrderedRows>(gemm, context);
  } else {
    launch_ordered_mma<ManyOrderedRows>(gemm, context);
  }
}

}  // namespace infer_dist::kernels
