#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/launch.cuh"
#include "kernels/elementwise/activate.cuh"
#include "kernels/elementwise/elementwise.h"

namespace infer_dist::kernels {
namespace {

constexpr int elementwise_threads = 256;
constexpr int elementwise_vector = 8;

struct AddPair {
  __device__ float operator()(float a, float b) const { return a + b; }
};

struct MultiplyPair {
  __device__ float operator()(float a, float b) const { return a * b; }
};

struct ActivatePair {
  ActivationFunction function;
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

// The grid is [rows, chunks of columns]. If `b` is absent, `combine` gets ones in its place.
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
void launch_elementwise(const CudaContext& context, Combine combine, const MatrixView& a, const MatrixView& b,
                        const MatrixView& y) {
  const int64_t vectors = y.columns / elementwise_vector;
  const int threads = threads_for(vectors, elementwise_threads);
  with_element_type(y.dtype, [&]<typename T>(T) {
    launch_kernel(context, elementwise_kernel<T, Combine>,
                  {dim3(y.rows, ceil_div(vectors, threads)), threads}, Rows<T>(a), Rows<T>(b), Rows<T>(y),
                  static_cast<int32_t>(y.columns), combine);
  });
}

}  // namespace

void add_cuda(const CudaContext& context, const Args<op::Add>& args) {
  launch_elementwise(context, AddPair(), args.in.a, args.in.b, args.out.y);
}

void multiply_cuda(const CudaContext& context, const Args<op::Multiply>& args) {
  launch_elementwise(context, MultiplyPair(), args.in.a, args.in.b, args.out.y);
}

void scale_cuda(const CudaContext& context, const Args<op::Scale>& args) {
  launch_elementwise(context, ScaleFirst{args.op.factor}, args.in.x, {}, args.out.y);
}

void soft_cap_cuda(const CudaContext& context, const Args<op::SoftCap>& args) {
  launch_elementwise(context, CapFirst{args.op.cap}, args.in.x, {}, args.out.y);
}

void activation_cuda(const CudaContext& context, const Args<op::Activation>& args) {
  launch_elementwise(context, ActivatePair{args.op.function}, args.in.x, args.in.up, args.out.y);
}

}  // namespace infer_dist::kernels
