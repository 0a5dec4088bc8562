// The FP8 GEMM for any GPU. The grid is [tiles of N, tiles of M]. Where a tile reaches past the matrix, it
// repeats the last output or row, and stores nothing for it.

#include "kernels/float8/float8.h"
#include "kernels/float8/scaled_tile.cuh"

namespace infer_dist::kernels {
namespace {

template <typename T>
struct ScaledGemm {
  Rows<Float8Pair> x;
  Rows<Float8Pair> weight;
  Rows<float> x_scales;
  Rows<float> weight_scales;
  const T* bias;  // may be null
  Rows<T> y;
  int32_t outputs;
  int32_t pairs;
  int32_t blocks;
};

template <typename T, typename Shape>
__global__ void __launch_bounds__(ordered_threads) scaled_gemm_kernel(ScaledGemm<T> gemm, int32_t rows) {
  const int32_t first_output = static_cast<int32_t>(blockIdx.x) * Shape::outputs;
  const int32_t first_row = static_cast<int32_t>(blockIdx.y) * Shape::rows;
  const auto output_of = [&](int line) { return min(first_output + line, gemm.outputs - 1); };
  const auto row_of = [&](int line) { return min(first_row + line, rows - 1); };
  const auto store = [&](int32_t output, int32_t row, float sum) {
    if (output >= gemm.outputs || row >= rows) return;
    gemm.y[row][output] =
        static_cast<T>(__fadd_rn(sum, gemm.bias != nullptr ? static_cast<float>(gemm.bias[output]) : 0));
  };
  pdl_trigger_and_wait();
  multiply_ordered_tile<Shape>(
      scaled_accumulation<Shape>(
          gemm.blocks, [&](int line) { return gemm.weight_scales[output_of(line)]; },
          [&](int line) { return gemm.x_scales[row_of(line)]; }),
      [&](int line) { return &gemm.weight[output_of(line)]->bits; },
      [&](int line) { return &gemm.x[row_of(line)]->bits; }, gemm.pairs,
      [&](int output, int row, float sum, float other) {
        store(first_output + output, first_row + row, sum);
        store(first_output + output + 8, first_row + row, other);
      });
}

template <typename Shape, typename T>
void launch_scaled(const ScaledGemm<T>& gemm, int32_t rows, const CudaContext& context) {
  launch_kernel(context, scaled_gemm_kernel<T, Shape>,
                {dim3(ceil_div(gemm.outputs, Shape::outputs), ceil_div(rows, Shape::rows)), ordered_threads},
                gemm, rows);
}

}  // namespace

void scaled_linear_cuda(const CudaContext& context, const Args<op::Linear>& args) {
  const auto& in = args.in;
  const MatrixView& y = args.out.y;
  const auto rows = static_cast<int32_t>(y.rows);
  with_element_type(y.dtype, [&]<typename T>(T) {
    const ScaledGemm<T> gemm{pairs_of(in.x),
                             pairs_of(in.weight),
                             Rows<float>(in.x_scales),
                             Rows<float>(in.weight_scales),
                             in.bias.as<T>(),
                             Rows<T>(y),
                             static_cast<int32_t>(y.columns),
                             static_cast<int32_t>(in.x.columns / 2),
                             static_cast<int32_t>(in.x_scales.columns)};
    rows <= 2 * FewOrderedRows::rows ? launch_scaled<FewOrderedRows>(gemm, rows, context)
                                     : launch_scaled<ManyOrderedRows>(gemm, rows, context);
  });
}

}  // namespace infer_dist::kernels
