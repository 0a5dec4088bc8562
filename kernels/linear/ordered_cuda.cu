#include "kernels/cuda/launch.cuh"
#include "kernels/linear/arguments.cuh"
#include "kernels/linear/ordered_cuda.h"

namespace infer_dist {
namespace {

constexpr int ordered_tile = 16;  // rows, outputs and columns that a block holds at once

__global__ void __launch_bounds__(ordered_tile* ordered_tile)
    ordered_linear_kernel(LinearArguments<float, float> arguments) {
  __shared__ float x[ordered_tile][ordered_tile + 1];  // padded against bank conflicts
  __shared__ float weight[ordered_tile][ordered_tile + 1];
  const auto down = static_cast<int32_t>(threadIdx.x / ordered_tile);
  const auto across = static_cast<int32_t>(threadIdx.x % ordered_tile);
  const auto first_output = static_cast<int32_t>(blockIdx.x * ordered_tile);
  const int32_t row = static_cast<int32_t>(blockIdx.y * ordered_tile) + down;
  const float* x_row = arguments.x[min(row, arguments.rows - 1)];
  const float* weight_row = arguments.weight[min(first_output + down, arguments.outputs - 1)];
  await_earlier_kernels();

  float sum = 0;
  for (int32_t first = 0; first < arguments.width; first += ordered_tile) {
    const int32_t column = first + across;
    x[down][across] = column < arguments.width ? x_row[column] : 0;
    weight[down][across] = column < arguments.width ? weight_row[column] : 0;
    __syncthreads();
    for (int i = 0; i < ordered_tile; ++i) sum = fmaf(x[down][i], weight[across][i], sum);
    __syncthreads();
  }

  const int32_t output = first_output + across;
  if (row >= arguments.rows || output >= arguments.outputs) return;
  arguments.y[row][output] = arguments.bias != nullptr ? sum + arguments.bias[output] : sum;
}

}  // namespace

Kernel bind_ordered_linear(const Binding& binding, const CudaContext& context) {
  return
      [context, x = binding.inputs[0], bound = LinearArguments<float, float>(binding)](const Launch& launch) {
        const dim3 blocks(ceil_div(bound.outputs, ordered_tile), ceil_div(launch.rows(x), ordered_tile));
        launch_kernel(context, ordered_linear_kernel, {blocks, ordered_tile * ordered_tile},
                      bound.with_rows(launch.rows(x)));
      };
}

}  // namespace infer_dist
