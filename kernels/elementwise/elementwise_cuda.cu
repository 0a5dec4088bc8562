#include "kernels/cuda/binders.h"
#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/launch.cuh"
#include "kernels/elementwise/activate.cuh"

namespace infer_dist {
namespace {

constexpr int elementwise_threads = 256;
constexpr int elementwise_vector = 8;

using Function = op::Activation::Function;

struct AddPair {
  __device__ float operator()(float a, float b) const { return a + b; }
};

struct MultiplyPair {
  __device__ float operator()(float a, float b) const { return a * b; }
};

struct ActivatePair {
  Function function;
  __device__ float operator()(float a, float b) const { return activate(function, a) * b; }
};

struct ScaleFirst {
  float factor;
  __device__ float operator()(float a, float) const { return factor * a; }
};

struct CapFirst {
  float cap;
  __device__ float operator()(float a, float) const { return cap * tanhf(a / cap); }
};

// Blocks are rows by runs of columns. An absent `b` is all ones.
template <typename T, typename Combine>
__global__ void elementwise_kernel(Rows<T> a, Rows<T> b, Rows<T> out, int32_t width, Combine combine) {
  pdl_trigger_and_wait();
  const auto column = static_cast<int32_t>((blockIdx.y * blockDim.x + threadIdx.x) * elementwise_vector);
  if (column >= width) return;
  auto left = load_floats<elementwise_vector>(a[blockIdx.x] + column);
  Floats<elementwise_vector> right{{1, 1, 1, 1, 1, 1, 1, 1}};
  if (b.data != nullptr) right = load_floats<elementwise_vector>(b[blockIdx.x] + column);
#pragma unroll
  for (int i = 0; i < elementwise_vector; ++i) left[i] = combine(left[i], right[i]);
  store_floats(out[blockIdx.x] + column, left);
}

template <typename Combine>
Kernel bind_elementwise(Combine combine, const Binding& binding, const CudaContext& context) {
  const Operand a = binding.inputs[0];
  const Operand b = binding.inputs.size() > 1 ? binding.inputs[1] : Operand{};
  const Operand out = binding.outputs[0];
  const int64_t vectors = out.columns / elementwise_vector;
  const int threads = threads_for(vectors, elementwise_threads);
  return with_element_type(out.dtype, [&]<typename T>(T) -> Kernel {
    return [=](const Launch& launch) {
      launch_kernel(context, elementwise_kernel<T, Combine>,
                    {dim3(launch.rows(out), ceil_div(vectors, threads)), threads}, Rows<T>(a), Rows<T>(b),
                    Rows<T>(out), static_cast<int32_t>(out.columns), combine);
    };
  });
}

}  // namespace

Kernel bind_cuda(const op::Add&, const Binding& binding, const CudaContext& context) {
  return bind_elementwise(AddPair(), binding, context);
}

Kernel bind_cuda(const op::Multiply&, const Binding& binding, const CudaContext& context) {
  return bind_elementwise(MultiplyPair(), binding, context);
}

Kernel bind_cuda(const op::Scale& scale, const Binding& binding, const CudaContext& context) {
  return bind_elementwise(ScaleFirst{scale.factor}, binding, context);
}

Kernel bind_cuda(const op::SoftCap& soft, const Binding& binding, const CudaContext& context) {
  return bind_elementwise(CapFirst{soft.cap}, binding, context);
}

Kernel bind_cuda(const op::Activation& activation, const Binding& binding, const CudaContext& context) {
  return bind_elementwise(ActivatePair{activation.function}, binding, context);
}

Kernel bind_cuda(const op::GatedActivation& gated, const Binding& binding, const CudaContext& context) {
  return bind_cuda(gated.activation, binding, context);
}

}  // namespace infer_dist
