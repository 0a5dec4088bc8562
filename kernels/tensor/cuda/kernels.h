#pragma once

#include "core/ops/tensor/indexing.h"
#include "core/ops/tensor/rows.h"
#include "core/ops/tensor/windows.h"
#include "core/program/args.h"
#include "kernels/cuda/context.h"

// Our own CUDA kernels for the ops of core/ops/tensor.

namespace infer_dist::kernels {

void pointwise_cuda(const CudaContext& context, const TensorArgs<op::Pointwise>& args);
void concat_cuda(const CudaContext& context, const TensorArgs<op::Concat>& args);
void gather_cuda(const CudaContext& context, const TensorArgs<op::Gather>& args);
void scatter_cuda(const CudaContext& context, const TensorArgs<op::Scatter>& args);
void reduce_cuda(const CudaContext& context, const TensorArgs<op::Reduce>& args);
void cumulative_sum_cuda(const CudaContext& context, const TensorArgs<op::CumulativeSum>& args);
void softmax_cuda(const CudaContext& context, const TensorArgs<op::Softmax>& args);
void normalize_cuda(const CudaContext& context, const TensorArgs<op::Normalize>& args);
void top_k_cuda(const CudaContext& context, const TensorArgs<op::TopK>& args);
void pool_cuda(const CudaContext& context, const TensorArgs<op::Pool>& args);
// One thread for each output, without tensor cores. It serves where cuDNN has no kernel, or is not in the
// build.
void direct_convolution_cuda(const CudaContext& context, const TensorArgs<op::Convolution>& args);

}  // namespace infer_dist::kernels
