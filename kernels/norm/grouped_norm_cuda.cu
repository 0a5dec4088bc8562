// The RMSNorms that are not plain: those that add an offset to the weight, as Gemma's do, and those that
// normalise each group of columns separately, as QK-norm does for each head.

#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/reduce.cuh"
#include "kernels/norm/norm.h"

namespace infer_dist::kernels {
namespace {

constexpr int grouped_norm_threads = 512;
constexpr int grouped_norm_vector = 8;

template <typename T>
struct GroupedNormArguments {
  Rows<T> x;
  Rows<T> residual;  // optional, with `sum`
  const T* weight;
  Rows<T> sum;
  Rows<T> y;
  int32_t groups;
  int32_t width;  // of a group
  op::Norm norm;
};

// One block for each row. With `ByWarps` a warp normalises one group at a time, and otherwise the whole block
// does. A thread reads its elements twice, once to sum their squares and once to scale them.
template <typename T, bool ByWarps>
__global__ void grouped_norm_kernel(GroupedNormArguments<T> arguments) {
  pdl_trigger_and_wait();
  const int32_t width = arguments.width;
  const bool adds = arguments.residual.data != nullptr;
  const auto team = static_cast<int32_t>(ByWarps ? warp_size : blockDim.x);
  const auto thread = static_cast<int32_t>(threadIdx.x);
  const int32_t first = thread % team * grouped_norm_vector;
  const int32_t step = team * grouped_norm_vector;
  for (int32_t group = thread / team; group < arguments.groups;
       group += static_cast<int32_t>(blockDim.x) / team) {
    const int32_t start = group * width;
    float squares = 0;
    for (int32_t column = first; column < width; column += step) {
      auto values = load_floats<grouped_norm_vector>(arguments.x[blockIdx.x] + start + column);
      if (adds) {
        const auto residual =
            load_floats<grouped_norm_vector>(arguments.residual[blockIdx.x] + start + column);
        for (int i = 0; i < grouped_norm_vector; ++i) values[i] = rounded<T>(values[i] + residual[i]);
        store_floats(arguments.sum[blockIdx.x] + start + column, values);
      }
      for (const float value : values.values) squares += value * value;
    }
    squares = ByWarps ? warp_reduce(squares, Sum()) : block_reduce(squares, Sum());
    const float scale = rsqrtf(squares / static_cast<float>(width) + arguments.norm.epsilon);
    const T* source = (adds ? arguments.sum[blockIdx.x] : arguments.x[blockIdx.x]) + start;
    for (int32_t column = first; column < width; column += step) {
      auto values = load_floats<grouped_norm_vector>(source + column);
      const auto gains = load_floats<grouped_norm_vector>(arguments.weight + column);
      for (int i = 0; i < grouped_norm_vector; ++i)
        values[i] *= scale * (arguments.norm.weight_offset + gains[i]);
      store_floats(arguments.y[blockIdx.x] + start + column, values);
    }
  }
}

}  // namespace

void grouped_norm_cuda(const CudaContext& context, const Args<op::Norm>& args) {
  const auto& in = args.in;
  const auto width = static_cast<int32_t>(in.weight.columns);
  const auto groups = static_cast<int32_t>(in.x.columns / width);
  // The choice depends only on the group's width, so that a head is summed in the same order however many
  // heads the rank has.
  const bool by_warps = width <= warp_size * grouped_norm_vector;
  const int threads =
      threads_for(by_warps ? groups * warp_size : width / grouped_norm_vector, grouped_norm_threads);
  with_element_type(in.x.dtype, [&]<typename T>(T) {
    const GroupedNormArguments<T> arguments{Rows<T>(in.x),
                                            Rows<T>(in.residual),
                                            in.weight.as<T>(),
                                            Rows<T>(args.out.sum),
                                            Rows<T>(args.out.y),
                                            groups,
                                            width,
                                            args.op};
    launch_kernel(context, by_warps ? grouped_norm_kernel<T, true> : grouped_norm_kernel<T, false>,
                  {dim3(in.x.rows), threads}, arguments);
  });
}

}  // namespace infer_dist::kernels
