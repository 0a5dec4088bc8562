#pragma once

#include "core/program/target.h"

// What the CUDA backend can run, in plain C++, so that a job can be planned without a GPU.

namespace infer_dist::kernels {

// Throws an InputError for sizes that the kernels do not take.
void require_cuda_support(const Op& op, const std::vector<TensorType>& inputs);

// A Target that stands for the CUDA backend on an H100, for planning without a device. The workspaces of
// other GPUs and attention backends differ by some tens of MiB.
const Target& typical_cuda_target();

}  // namespace infer_dist::kernels
