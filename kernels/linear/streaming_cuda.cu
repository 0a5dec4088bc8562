// A block takes 16 rows of the weight, and its warps take turns along them. The weight goes from global
// memory straight into the tensor cores' A registers, and x into B. A lane loads 8 consecutive elements
// where the instruction expects scattered pairs; both operands are permuted alike, so the sum is the same.

#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/ptx.cuh"
#include "kernels/linear/arguments.cuh"
#include "kernels/linear/streaming_cuda.h"

namespace infer_dist {
namespace {

constexpr int streaming_warps = 8;
constexpr int block_outputs = 16;
constexpr int word_elements = 8;
constexpr int turn_words = 4;  // that a lane loads of each row in a turn
constexpr int turn_elements = turn_words * 4 * word_elements;

// A lane's words of one row in one turn. Those past the row's end are zero.
struct Turn {
  uint4 words[turn_words];

  template <bool Once, typename T>
  __device__ void load(const T* row, int32_t first, int32_t width) {
#pragma unroll
    for (int i = 0; i < turn_words; ++i) {
      const int32_t column = first + i * 4 * word_elements;
      const auto* word = reinterpret_cast<const uint4*>(row + column);
      words[i] = column >= width ? uint4{} : Once ? load_once(word) : *word;
    }
  }
};

template <typename T, typename Output>
__global__ void __launch_bounds__(streaming_warps* warp_size, 2)
    streaming_linear_kernel(LinearArguments<T, Output> arguments) {
  __shared__ float sums[streaming_warps][most_streaming_rows]
                       [block_outputs + 4];  // padded against bank conflicts
  const int warp = threadIdx.x / warp_size;
  const int group = threadIdx.x % warp_size / 4;
  const int member = threadIdx.x % 4;
  const auto first_output = static_cast<int32_t>(blockIdx.x * block_outputs);
  const T* upper_row = arguments.weight[min(first_output + group, arguments.outputs - 1)];
  const T* lower_row = arguments.weight[min(first_output + group + 8, arguments.outputs - 1)];
  const int32_t width = arguments.width;
  const int32_t x_width = group < arguments.rows ? width : 0;
  constexpr int pitch = streaming_warps * turn_elements;

  // Two turns of the weight are under way before x is even ready.
  Turn upper[2];
  Turn lower[2];
  const int32_t lane_offset = member * word_elements;
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    upper[i].load<true>(upper_row, warp * turn_elements + i * pitch + lane_offset, width);
    lower[i].load<true>(lower_row, warp * turn_elements + i * pitch + lane_offset, width);
  }
  await_earlier_kernels();

  float sum[4] = {};
  for (int32_t first = warp * turn_elements; first < width; first += 2 * pitch) {
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const int32_t column = first + i * pitch + lane_offset;
      Turn x;
      x.load<false>(arguments.x[group], column, x_width);
#pragma unroll
      for (int word = 0; word < turn_words; ++word) {
        const uint4 a = upper[i].words[word];
        const uint4 b = lower[i].words[word];
        multiply_add<T>(sum, {a.x, b.x, a.y, b.y}, x.words[word].x, x.words[word].y);
        multiply_add<T>(sum, {a.z, b.z, a.w, b.w}, x.words[word].z, x.words[word].w);
      }
      upper[i].load<true>(upper_row, column + 2 * pitch, width);
      lower[i].load<true>(lower_row, column + 2 * pitch, width);
    }
  }

#pragma unroll
  for (int i = 0; i < 4; ++i) sums[warp][member * 2 + i % 2][group + i / 2 * 8] = sum[i];
  __syncthreads();
  const int row = threadIdx.x / block_outputs;
  const int32_t output = first_output + static_cast<int32_t>(threadIdx.x % block_outputs);
  if (row >= arguments.rows || output >= arguments.outputs) return;
  float total = arguments.bias != nullptr ? static_cast<float>(arguments.bias[output]) : 0;
  for (const auto& of_warp : sums) total += of_warp[row][output - first_output];
  arguments.y[row][output] = static_cast<Output>(total);
}

template <typename T, typename Output>
Kernel bind_streaming(const Binding& binding, const CudaContext& context) {
  return [context, x = binding.inputs[0], bound = LinearArguments<T, Output>(binding)](const Launch& launch) {
    launch_kernel(context, streaming_linear_kernel<T, Output>,
                  {dim3(ceil_div(bound.outputs, block_outputs)), streaming_warps * warp_size},
                  bound.with_rows(launch.rows(x)));
  };
}

}  // namespace

Kernel bind_streaming_linear(const Binding& binding, const CudaContext& context) {
  return with_element_type(binding.inputs[0].dtype, [&]<typename T>(T) -> Kernel {
    if constexpr (sizeof(T) == 2) {
      return binding.outputs[0].dtype == DType::float32 ? bind_streaming<T, float>(binding, context)
                                                        : bind_streaming<T, T>(binding, context);
    } else {
      return {};
    }
  });
}

}  // namespace infer_dist
