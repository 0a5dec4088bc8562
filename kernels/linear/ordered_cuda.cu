#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/launch.cuh"
#include "kernels/linear/ordered_cuda.h"

namespace infer_dist {
namespace {

constexpr int ordered_tile = 16;  // rows, outputs and columns that a block holds at once

struct OrderedArguments {
  Rows<float> x;
  Rows<float> weight;
  const float* bias;
  Rows<float> y;
  int32_t rows;
  int32_t width;
  int32_t outputs;
};

__global__ void __launch_bounds__(ordered_tile* ordered_tile)
    ordered_linear_kernel(OrderedArguments arguments) {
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
  const Operand x = binding.inputs[0];
  const Operand weight = binding.inputs[1];
  const Operand y = binding.outputs[0];
  const float* bias = binding.inputs.size() > 2 ? binding.inputs[2].as<float>() : nullptr;
  return [=](const Launch& launch) {
    const OrderedArguments arguments{Rows<float>(x),
                                     Rows<float>(weight),
                                     bias,
                                     Rows<float>(y),
                                     static_cast<int32_t>(launch.rows(x)),
                                     static_cast<int32_t>(x.columns),
                                     static_cast<int32_t>(y.columns)};
    const dim3 blocks(ceil_div(y.columns, ordered_tile), ceil_div(launch.rows(x), ordered_tile));
    launch_kernel(context, ordered_linear_kernel, {blocks, ordered_tile * ordered_tile}, arguments);
  };
}

}  // namespace infer_dist
