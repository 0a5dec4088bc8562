#pragma once

#include "core/ops/gather.h"
#include "core/ops/step.h"
#include "core/program/args.h"

namespace infer_dist::kernels {

struct CpuContext;
struct CudaContext;

void begin_step_cpu(const CpuContext& cpu, const Args<op::BeginStep>& args);
void map_pages_cpu(const CpuContext& cpu, const Args<op::MapPages>& args);
void embedding_cpu(const CpuContext& cpu, const Args<op::Embedding>& args);
void select_rows_cpu(const CpuContext& cpu, const Args<op::SelectRows>& args);
void join_shards_cpu(const CpuContext& cpu, const Args<op::JoinShards>& args);

void begin_step_cuda(const CudaContext& context, const Args<op::BeginStep>& args);
void map_pages_cuda(const CudaContext& context, const Args<op::MapPages>& args);
void embedding_cuda(const CudaContext& context, const Args<op::Embedding>& args);
void select_rows_cuda(const CudaContext& context, const Args<op::SelectRows>& args);
void join_shards_cuda(const CudaContext& context, const Args<op::JoinShards>& args);

}  // namespace infer_dist::kernels
