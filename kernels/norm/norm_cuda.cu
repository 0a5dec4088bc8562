// RMSNorm and LayerNorm of whole rows, with an optional residual sum before and FP8 quantisation after.

#include <type_traits>

#include "kernels/cuda/ptx.cuh"
#include "kernels/cuda/reduce.cuh"
#include "kernels/float8/elements.cuh"
#include "kernels/gemm/fused/norm_prologue.cuh"
#include "kernels/norm/norm.h"

namespace infer_dist::kernels {
namespace {

constexpr int norm_threads = 512;
constexpr int norm_vector = 8;

template <typename T>
struct NormArguments {
  Rows<T> x;
  Rows<T> addend;  // the residual; optional, with `sum`
  const T* weight;
  const T* bias;
  Rows<T> sum;
  Rows<T> out;
  int32_t width;
  op::Norm norm;
  // The quantising kernel writes these instead of `out`.
  Rows<uint8_t> elements{};
  float* scales = nullptr;
};

// One block for each row, which stays in registers: each thread holds `Vectors` vectors of it.
template <typename T, int Vectors, bool Quantizes>
__global__ void __launch_bounds__(norm_threads) norm_kernel(NormArguments<T> arguments) {
  const int32_t width = arguments.width;
  const auto for_each_vector = [&](const auto& visit) {
#pragma unroll
    for (int vector = 0; vector < Vectors; ++vector) {
      const auto column = static_cast<int32_t>((vector * blockDim.x + threadIdx.x) * norm_vector);
      if (column < width) visit(vector, column);
    }
  };
  for_each_vector([&](int, int32_t column) { prefetch_l2(arguments.weight + column); });
  pdl_trigger_and_wait();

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
  const float mean = arguments.norm.centred ? block_reduce(total, Sum()) / static_cast<float>(width) : 0;

  float squares = 0;
  for_each_vector([&](int vector, int32_t) {
    for (const float value : x[vector].values) squares += (value - mean) * (value - mean);
  });
  const float scale =
      rsqrtf(block_reduce(squares, Sum()) / static_cast<float>(width) + arguments.norm.epsilon);

  Packed<T, norm_vector> normed[Vectors];
  uint32_t largest = 0;
  for_each_vector([&](int vector, int32_t column) {
    const auto weight = load_floats<norm_vector>(arguments.weight + column);
    auto out =
        arguments.bias != nullptr ? load_floats<norm_vector>(arguments.bias + column) : Floats<norm_vector>{};
    for (int i = 0; i < norm_vector; ++i) out[i] += (x[vector][i] - mean) * scale * weight[i];
    store_floats(Quantizes ? normed[vector].values : arguments.out[blockIdx.x] + column, out);
    if (Quantizes) largest = max(largest, largest_bits_of(normed[vector]));
  });
  if (!Quantizes) return;
  const Float8Divisor divisor(block_reduce(largest, Maximum()));
  if (threadIdx.x == 0) arguments.scales[blockIdx.x] = divisor.scale();
  for_each_vector([&](int vector, int32_t column) {
    divisor.store(arguments.elements[blockIdx.x] + column, normed[vector]);
  });
}

// For --reproducible: one block for each row, with the arithmetic of the GEMV's norm prologue. A row then
// gets the same bits whether it is alone or in a batch.
template <typename T>
__global__ void __launch_bounds__(gemv_norm_threads) ordered_norm_kernel(NormArguments<T> arguments) {
  __shared__ float warp_squares[gemv_norm_threads / warp_size];
  // An absent `addend` or `sum` has null data and a stride of 0, so indexing it by row still gives null.
  const NormPrologue own{arguments.addend[blockIdx.x], arguments.sum[blockIdx.x], arguments.weight,
                         arguments.norm.epsilon};
  const GemvRowNorm<T> norm(own, arguments.width);
  pdl_trigger_and_wait();
  norm.apply(arguments.x[blockIdx.x], arguments.out[blockIdx.x], warp_squares, true);
}

template <typename T, bool Quantizes>
auto norm_kernel_for(int64_t width) {
  constexpr int one_pass = norm_threads * norm_vector;
  return width <= one_pass ? norm_kernel<T, 1, Quantizes>
                           : norm_kernel<T, widest_cuda_norm / one_pass, Quantizes>;
}

template <typename T>
NormArguments<T> norm_arguments(const Args<op::Norm>& args) {
  const auto& in = args.in;
  return {Rows<T>(in.x),
          Rows<T>(in.residual),
          in.weight.as<T>(),
          in.bias.as<T>(),
          Rows<T>(args.out.sum),
          Rows<T>(args.out.y),
          static_cast<int32_t>(in.x.columns),
          args.op};
}

LaunchShape block_for_each_row(const MatrixView& x) {
  return {dim3(x.rows), threads_for(x.columns / norm_vector, norm_threads)};
}

}  // namespace

void norm_cuda(const CudaContext& context, const Args<op::Norm>& args) {
  if (!args.op.is_plain()) return grouped_norm_cuda(context, args);
  const MatrixView& x = args.in.x;
  with_element_type(x.dtype, [&]<typename T>(T) {
    auto kernel = norm_kernel_for<T, false>(x.columns);
    LaunchShape shape = block_for_each_row(x);
    if constexpr (!std::is_same_v<T, float>) {
      if (context.options.fixed_order && !args.op.centred && !args.in.bias) {
        kernel = ordered_norm_kernel<T>;
        shape.threads = gemv_norm_threads;
      }
    }
    launch_kernel(context, kernel, shape, norm_arguments<T>(args));
  });
}

void norm_quantize_cuda(const CudaContext& context, const Args<op::Norm>& norm,
                        const Args<op::Quantize>& quantize) {
  const MatrixView& x = norm.in.x;
  with_element_type(x.dtype, [&]<typename T>(T) {
    NormArguments<T> arguments = norm_arguments<T>(norm);
    arguments.elements = Rows<uint8_t>(quantize.out.elements);
    arguments.scales = quantize.out.scales.as<float>();
    launch_kernel(context, norm_kernel_for<T, true>(x.columns), block_for_each_row(x), arguments);
  });
}

}  // namespace infer_dist::kernels
