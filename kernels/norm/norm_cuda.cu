#include "kernels/cuda/binders.h"
#include "kernels/cuda/needs.h"
#include "kernels/cuda/ptx.cuh"
#include "kernels/cuda/reduce.cuh"
#include "kernels/float8/elements.cuh"
#include "kernels/float8/quantize_cuda.h"
#include "kernels/gemm/fused/norm_prologue.cuh"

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
  // In the place of `out`, for a kernel that quantises.
  Rows<uint8_t> elements{};
  float* scales = nullptr;
};

// A block for each row, which it keeps in registers: `Vectors` vectors in each thread.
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

// A block for each row, with the bits of the RMS norm that a linear layer takes of a lone row.
template <typename T>
__global__ void __launch_bounds__(gemv_norm_threads) ordered_norm_kernel(NormArguments<T> arguments) {
  __shared__ float warp_squares[gemv_norm_threads / warp_size];
  // Absent operands have no stride, and so stay null.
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

// `quantize` may be null.
Kernel bind_norm(const Binding& binding, const Binding* quantize, const CudaContext& context) {
  const bool fused = std::holds_alternative<op::AddNorm>(binding.op);
  const op::Norm norm = fused ? std::get<op::AddNorm>(binding.op).norm : std::get<op::Norm>(binding.op);
  const Operand x = binding.inputs[0];
  const auto vectors = std::span(binding.inputs).subspan(fused ? 2 : 1);
  return with_element_type(x.dtype, [&]<typename T>(T) -> Kernel {
    NormArguments<T> arguments{Rows<T>(x),
                               fused ? Rows<T>(binding.inputs[1]) : Rows<T>(),
                               vectors[0].as<T>(),
                               vectors.size() > 1 ? vectors[1].as<T>() : nullptr,
                               fused ? Rows<T>(binding.outputs[0]) : Rows<T>(),
                               Rows<T>(binding.outputs.back()),
                               static_cast<int32_t>(x.columns),
                               norm};
    auto kernel = norm_kernel_for<T, false>(x.columns);
    if (quantize != nullptr) {
      arguments.elements = Rows<uint8_t>(quantize->outputs[0]);
      arguments.scales = quantize->outputs[1].as<float>();
      kernel = norm_kernel_for<T, true>(x.columns);
    }
    int threads = threads_for(x.columns / norm_vector, norm_threads);
    if constexpr (!std::is_same_v<T, float>) {
      if (context.options.fixed_order && !norm.centred && arguments.bias == nullptr) {
        kernel = ordered_norm_kernel<T>;
        threads = gemv_norm_threads;
      }
    }
    return [=](const Launch& launch) {
      launch_kernel(context, kernel, {dim3(launch.rows(x)), threads}, arguments);
    };
  });
}

}  // namespace

Kernel bind_cuda(const op::Norm&, const Binding& binding, const CudaContext& context) {
  return bind_norm(binding, nullptr, context);
}

Kernel bind_cuda(const op::AddNorm&, const Binding& binding, const CudaContext& context) {
  return bind_norm(binding, nullptr, context);
}

Kernel bind_quantizing_norm(const Binding& norm, const Binding& quantize, const CudaContext& context) {
  if (context.options.fixed_order || !is_plain_quantize(quantize)) return {};
  return bind_norm(norm, &quantize, context);
}

}  // namespace infer_dist
