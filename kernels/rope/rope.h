#pragma once

#include "core/ops/norm.h"
#include "core/ops/rope.h"
#include "core/program/args.h"

namespace infer_dist::kernels {

struct CpuContext;
struct CudaContext;

void rope_cpu(const CpuContext& cpu, const Args<op::Rope>& args);
void append_kv_cpu(const CpuContext& cpu, const Args<op::AppendKv>& args);

void rope_cuda(const CudaContext& context, const Args<op::Rope>& args);
void append_kv_cuda(const CudaContext& context, const Args<op::AppendKv>& args);
// Fuses QK-norm, RoPE and the KV append. The two norms must be per head and have equal attributes, the head
// size must be a power of two, and RoPE must rotate whole heads. The norms' own outputs are not written.
void qk_norm_rope_append_cuda(const CudaContext& context, const Args<op::Norm>& q_norm,
                              const Args<op::Norm>& k_norm, const Args<op::AppendKv>& append);

}  // namespace infer_dist::kernels
