// Instantiates for the GPU the kernels that it shares with the CPU.

#include "kernels/tensor/cuda/kernels.h"
#include "kernels/tensor/cuda/loops.cuh"
#include "kernels/tensor/indexing_kernels.h"
#include "kernels/tensor/window_kernels.h"

namespace infer_dist::kernels {
namespace {

struct DirectConvolutionTask {
  WindowGeometry geometry;
  op::Convolution::Inputs<const void*> in;
  void* y;
  DType dtype;
  int64_t outputs;
  int64_t groups;
  bool relu;

  __device__ void operator()(int64_t index) const {
    const int64_t output = index % outputs;
    const int64_t group_inputs = geometry.channels / groups;
    const int64_t first_channel = output / (outputs / groups) * group_inputs;
    float sum = in.bias != nullptr ? load_float(in.bias, dtype, output) : 0;
    geometry.for_each_tap(index / outputs, [&](int64_t tap, int64_t pixel) {
      const int64_t x = pixel * geometry.channels + first_channel;
      const int64_t weight = (output * geometry.taps() + tap) * group_inputs;
      for (int64_t i = 0; i < group_inputs; ++i)
        sum += load_float(in.x, dtype, x + i) * load_float(in.weight, dtype, weight + i);
    });
    if (in.residual != nullptr) sum += load_float(in.residual, dtype, index);
    store_float(y, dtype, index, relu && sum < 0 ? 0 : sum);
  }
};

}  // namespace

void direct_convolution_cuda(const CudaContext& context, const TensorArgs<op::Convolution>& args) {
  const auto& [x, weight, bias, residual] = args.in;
  for_each_element(context, args.out.y.elements(),
                   DirectConvolutionTask{{args.op.window, x},
                                         {x.data, weight.data, bias.data, residual.data},
                                         args.out.y.data,
                                         x.dtype,
                                         weight.shape[0],
                                         args.op.groups,
                                         args.op.relu});
}

void concat_cuda(const CudaContext& context, const TensorArgs<op::Concat>& args) {
  concat_kernel(context, args);
}
void gather_cuda(const CudaContext& context, const TensorArgs<op::Gather>& args) {
  gather_kernel(context, args);
}
void scatter_cuda(const CudaContext& context, const TensorArgs<op::Scatter>& args) {
  scatter_kernel(context, args);
}
void reduce_cuda(const CudaContext& context, const TensorArgs<op::Reduce>& args) {
  reduce_kernel(context, args);
}
void cumulative_sum_cuda(const CudaContext& context, const TensorArgs<op::CumulativeSum>& args) {
  cumulative_sum_kernel(context, args);
}
void softmax_cuda(const CudaContext& context, const TensorArgs<op::Softmax>& args) {
  softmax_kernel(context, args);
}
void top_k_cuda(const CudaContext& context, const TensorArgs<op::TopK>& args) { top_k_kernel(context, args); }
void pool_cuda(const CudaContext& context, const TensorArgs<op::Pool>& args) { pool_kernel(context, args); }

}  // namespace infer_dist::kernels
