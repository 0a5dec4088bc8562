#pragma once

#include <memory>
#include <optional>

#include "kernels/gemm/linear_cuda.h"
#include "kernels/tensor/cuda/cudnn_convolution.h"

namespace infer_dist::kernels {

// Binds the ops of core/ops/tensor on a GPU. A MatMul goes to the decoder's tuned kernels if
// its types and strides suit them. The kernels must not outlive this object.
class CudaTensorOps {
 public:
  CudaTensorOps(const CudaContext& context, CudaLinears& linears, Memory& memory)
      : context_(context), linears_(linears), memory_(memory) {}

  static bool has_kernel(const Op& op);
  static int64_t workspace_bytes(const Op& op, const std::vector<TensorType>& inputs);
  Kernel bind(const Binding& node, const BindContext& context);

 private:
  Kernel bind_tuned_matmul(const Binding& linear, std::optional<ActivationFunction> activation,
                           const BindContext& context);

  CudaContext context_;
  CudaLinears& linears_;
  Memory& memory_;
  // The libraries are loaded when a node first needs them.
  std::optional<Cublas> cublas_;
  std::unique_ptr<CudnnConvolutions> cudnn_;
};

}  // namespace infer_dist::kernels
