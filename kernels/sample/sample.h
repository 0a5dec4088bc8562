#pragma once

#include "core/ops/sample.h"
#include "core/program/args.h"

namespace infer_dist::kernels {

struct CpuContext;
struct CudaContext;

void process_logits_cpu(const CpuContext& cpu, const Args<op::ProcessLogits>& args);
void sample_cpu(const CpuContext& cpu, const Args<op::Sample>& args);
void rescore_cpu(const CpuContext& cpu, const Args<op::Rescore>& args);
void propose_tokens_cpu(const CpuContext& cpu, const Args<op::ProposeTokens>& args);
void choose_tokens_cpu(const CpuContext& cpu, const Args<op::ChooseTokens>& args);
void choose_in_nucleus_cpu(const CpuContext& cpu, const Args<op::ChooseInNucleus>& args);
// The workspace of Sample, Rescore, ProposeTokens and ChooseTokens, for rows of `columns` logits.
int64_t sampling_cpu_workspace(const CpuContext& cpu, int64_t columns);

void process_logits_cuda(const CudaContext& context, const Args<op::ProcessLogits>& args);
void sample_cuda(const CudaContext& context, const Args<op::Sample>& args);
void rescore_cuda(const CudaContext& context, const Args<op::Rescore>& args);
void propose_tokens_cuda(const CudaContext& context, const Args<op::ProposeTokens>& args);
void choose_tokens_cuda(const CudaContext& context, const Args<op::ChooseTokens>& args);
void choose_in_nucleus_cuda(const CudaContext& context, const Args<op::ChooseInNucleus>& args);

}  // namespace infer_dist::kernels
