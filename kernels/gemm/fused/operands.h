#pragma once

#include <span>

#include "core/program/binding.h"
#include "kernels/gemm/fused/gemm.h"

namespace infer_dist::kernels {

// The GEMM that does the work of `nodes` in this launch: a Linear, with or without a Norm and a Quantize
// before it and an Activation or an AppendKv after it. kernels/backends/cuda_fusion.h decides which of those
// nodes are fused.
FusedGemm fused_gemm(std::span<const Binding> nodes, const Launch& launch);

// Whether GemmPlanner chooses this Linear's kernel. False for an FP8 layer that only the portable GEMM in
// kernels/float8 can run: on a GPU before Hopper, or with a float32 output.
bool has_gemm_plan(const Binding& linear, bool has_hopper_gemm);

}  // namespace infer_dist::kernels
