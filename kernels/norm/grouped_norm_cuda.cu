#include "kernels/cuda/binders.h"
#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/reduce.cuh"

namespace infer_dist {
namespace {

constexpr int grouped_norm_threads = 512;
constexpr int grouped_norm_vector = 8;

// A block for each row. Its groups are dealt to the warps, or else the whole block takes each in turn.
template <typename T, bool ByWarps>
__global__ void grouped_norm_kernel(Rows<T> x, const T* weight, Rows<T> out, int32_t groups, int32_t width,
                                    op::GroupedNorm norm) {
  pdl_trigger_and_wait();
  const auto team = static_cast<int32_t>(ByWarps ? warp_size : blockDim.x);
  const auto thread = static_cast<int32_t>(threadIdx.x);
  const int32_t first = thread % team * grouped_norm_vector;
  const int32_t step = team * grouped_norm_vector;
  for (int32_t group = thread / team; group < groups; group += static_cast<int32_t>(blockDim.x) / team) {
    const T* source = x[blockIdx.x] + group * width;
    float squares = 0;
    for (int32_t column = first; column < width; column += step) {
      const auto values = load_floats<grouped_norm_vector>(source + column);
      for (const float value : values.values) squares += value * value;
    }
    squares = ByWarps ? warp_reduce(squares, Sum()) : block_reduce(squares, Sum());
    const float scale = rsqrtf(squares / static_cast<float>(width) + norm.epsilon);
    for (int32_t column = first; column < width; column += step) {
      auto values = load_floats<grouped_norm_vector>(source + column);
      const auto gains = load_floats<grouped_norm_vector>(weight + column);
      for (int i = 0; i < grouped_norm_vector; ++i) values[i] *= scale * (norm.weight_offset + gains[i]);
      store_floats(out[blockIdx.x] + group * width + column, values);
    }
  }
}

}  // namespace

Kernel bind_cuda(const op::GroupedNorm& norm, const Binding& binding, const CudaContext& context) {
  const Operand x = binding.inputs[0];
  const Operand weight = binding.inputs[1];
  const Operand out = binding.outputs[0];
  const auto width = static_cast<int32_t>(weight.columns);
  const auto groups = static_cast<int32_t>(x.columns / width);
  // By the width alone, so that a head sums alike however many others its rank has.
  const bool by_warps = width <= warp_size * grouped_norm_vector;
  const int threads =
      threads_for(by_warps ? groups * warp_size : width / grouped_norm_vector, grouped_norm_threads);
  return with_element_type(x.dtype, [&]<typename T>(T) -> Kernel {
    const auto kernel = by_warps ? grouped_norm_kernel<T, true> : grouped_norm_kernel<T, false>;
    return [=](const Launch& launch) {
      launch_kernel(context, kernel, {dim3(launch.rows(x)), threads}, Rows<T>(x), weight.as<T>(),
                    Rows<T>(out), groups, width, norm);
    };
  });
}

}  // namespace infer_dist
