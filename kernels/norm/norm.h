#pragma once

#include "core/ops/norm.h"
#include "core/ops/quantize.h"
#include "core/program/args.h"

namespace infer_dist::kernels {

struct CpuContext;
struct CudaContext;

// The CUDA kernel of a plain norm keeps a row in one block's registers.
constexpr int64_t widest_cuda_norm = 16384;

void norm_cpu(const CpuContext& cpu, const Args<op::Norm>& args);

void norm_cuda(const CudaContext& context, const Args<op::Norm>& args);
// The kernel that `norm_cuda` launches for a norm that is not plain.
void grouped_norm_cuda(const CudaContext& context, const Args<op::Norm>& args);
// A plain norm (Norm::is_plain) fused with a Quantize that has one scale for each row. The norm's own output
// is not written.
void norm_quantize_cuda(const CudaContext& context, const Args<op::Norm>& norm,
                        const Args<op::Quantize>& quantize);

}  // namespace infer_dist::kernels
