#pragma once

#include <memory>

#include "core/program/backend.h"

namespace infer_dist::kernels {

struct InstructionSet;

// Computes in float32 on `threads` threads, the caller's among them. Kernels run as they are launched.
// Matrices of weights may be 16-bit, and are widened as they are read.
std::unique_ptr<Backend> make_cpu_backend(int threads, const KernelOptions& options = {});

// The same, with the given one of `supported_instruction_sets()` instead of the fastest.
std::unique_ptr<Backend> make_cpu_backend(int threads, const KernelOptions& options,
                                          const InstructionSet& instructions);

}  // namespace infer_dist::kernels
