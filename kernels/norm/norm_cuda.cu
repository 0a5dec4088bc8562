#include "kernels/cuda/binders.h"
#include "kernels/cuda/needs.h"
#include "kernels/cuda/ptx.cuh"
#include "kernels/cuda/reduce.cuh"
#include "kernels/linear/fused/norm.cuh"

namespace infer_dist {
namespace {

constexpr int norm_threads = 512;
constexpr int norm_vector = 8;

template <typename T>
struct NormArguments {
  Rows<T> x;
  Rows<T> addend;  // with `sum`, only when fused
  const T* weight;
  const T* bias;
  Rows<T> sum;
  Rows<T> out;
  int32_t width;
  op::Norm norm;
};

// A block for each row, which it keeps in registers: `Vectors` vectors in each thread.
template <typename T, int Vectors>
__global__ void __launch_bounds__(norm_threads) norm_kernel(NormArguments<T> arguments) {
  const int32_t width = arguments.width;
  const auto for_each_vector = [&](const auto& visit) {
#pragma unroll
    for (int vector = 0; vector < Vectors; ++vector) {
      const auto column = static_cast<int32_t>((vector * blockDim.x + threadIdx.x) * norm_vector);
      if (column < width) visit(vector, column);
    }
  };
  for_each_vector([&](int, int32_t column) { prefetch(arguments.weight + column); });
  await_earlier_kernels();

  Floats<norm_vector> x[Vectors];
  float total = 0;
  for_each_vector([&](int vector, int32_t column) {
    x[vector] = load_floats<norm_vector>(arguments.x[blockIdx.x] + column);
    if (arguments.addend.data != nullptr) {
      const auto addend = load_floats<norm_vector>(arguments.addend[blockIdx.x] + column);
      // Rounded, so that the norm sees the residual as later layers will.
      for (int i = 0; i < norm_vector; ++i) x[vector][i] = rounded<T>(x[vector][i] + addend[i]);
      store_floats(arguments.sum[blockIdx.x] + column, x[vector]);
    }
    for (const float value : x[vector].values) total += value;
  });
  const float mean = arguments.norm.centred ? reduce_block(total, Sum()) / static_cast<float>(width) : 0;

  float squares = 0;
  for_each_vector([&](int vector, int32_t) {
    for (const float value : x[vector].values) squares += (value - mean) * (value - mean);
  });
  const float scale =
      rsqrtf(reduce_block(squares, Sum()) / static_cast<float>(width) + arguments.norm.epsilon);

  for_each_vector([&](int vector, int32_t column) {
    const auto weight = load_floats<norm_vector>(arguments.weight + column);
    auto out =
        arguments.bias != nullptr ? load_floats<norm_vector>(arguments.bias + column) : Floats<norm_vector>{};
    for (int i = 0; i < norm_vector; ++i) out[i] += (x[vector][i] - mean) * scale * weight[i];
    store_floats(arguments.out[blockIdx.x] + column, out);
  });
}

// A block for each row, with the bits of the RMS norm that a linear layer takes of a lone row.
template <typename T>
__global__ void __launch_bounds__(lone_norm_threads) ordered_norm_kernel(NormArguments<T> arguments) {
  __shared__ float warp_squares[lone_norm_threads / warp_size];
  // Absent operands have no stride, and so stay null.
  const LinearNorm own{arguments.addend[blockIdx.x], arguments.sum[blockIdx.x], arguments.weight,
                       arguments.norm.epsilon};
  const LoneRowNorm<T> norm(own, arguments.width);
  await_earlier_kernels();
  norm.apply(arguments.x[blockIdx.x], arguments.out[blockIdx.x], warp_squares, true);
}

Kernel bind_norm(const op::Norm& norm, bool fused, const Binding& binding, const CudaContext& context) {
  const Operand x = binding.inputs[0];
  const auto vectors = std::span(binding.inputs).subspan(fused ? 2 : 1);
  return with_element_type(x.dtype, [&]<typename T>(T) -> Kernel {
    const NormArguments<T> arguments{Rows<T>(x),
                                     fused ? Rows<T>(binding.inputs[1]) : Rows<T>(),
                                     vectors[0].as<T>(),
                                     vectors.size() > 1 ? vectors[1].as<T>() : nullptr,
                                     fused ? Rows<T>(binding.outputs[0]) : Rows<T>(),
                                     Rows<T>(binding.outputs.back()),
                                     static_cast<int32_t>(x.columns),
                                     norm};
    constexpr int one_pass = norm_threads * norm_vector;
    auto kernel = x.columns <= one_pass ? norm_kernel<T, 1> : norm_kernel<T, widest_cuda_norm / one_pass>;
    int threads = threads_for(x.columns / norm_vector, norm_threads);
    if constexpr (!std::is_same_v<T, float>) {
      if (context.options.fixed_order && !norm.centred && arguments.bias == nullptr) {
        kernel = ordered_norm_kernel<T>;
        threads = lone_norm_threads;
      }
    }
    return [=](const Launch& launch) {
      launch_kernel(context, kernel, {dim3(launch.rows(x)), threads}, arguments);
    };
  });
}

}  // namespace

Kernel bind_cuda(const op::Norm& norm, const Binding& binding, const CudaContext& context) {
  return bind_norm(norm, false, binding, context);
}

Kernel bind_cuda(const op::AddNorm& fused, const Binding& binding, const CudaContext& context) {
  return bind_norm(fused.norm, true, binding, context);
}

}  // namespace infer_dist
