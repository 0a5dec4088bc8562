#pragma once

#include <memory>

#include "core/program/binding.h"
#include "kernels/cuda/context.h"

namespace infer_dist::kernels {

// Runs op::Convolution on cuDNN, with its bias, residual and ReLU in the same kernel where cuDNN has one for
// that.
class CudnnConvolutions {
 public:
  static constexpr int64_t workspace_bytes = int64_t{128} << 20;

  virtual ~CudnnConvolutions() = default;
  // Empty if cuDNN has no kernel for the node. The kernel must not outlive this object.
  virtual Kernel bind(const Binding& node) = 0;
};

// Null in a build without cuDNN. Throws an InputError if the library cannot be loaded.
std::unique_ptr<CudnnConvolutions> make_cudnn_convolutions(const CudaContext& context);

}  // namespace infer_dist::kernels
