#pragma once

#include <span>

#include "core/ops/ops.h"

// What the CUDA backend asks of an op, in plain C++, so that a job can be planned without a GPU.

namespace infer_dist {

constexpr int64_t widest_cuda_norm = 16384;
constexpr int64_t cuda_linear_workspace = int64_t{32} << 20;  // what cuBLAS recommends for Hopper

// Throws an InputError for sizes that the kernels do not take.
void require_cuda_support(const Op& op, std::span<const MatrixType> inputs);

// As Backend::workspace_bytes on an H100. Other GPUs and attention backends differ by some tens of MiB.
int64_t typical_cuda_workspace(const Op& op, std::span<const MatrixType> inputs);

}  // namespace infer_dist
