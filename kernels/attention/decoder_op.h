#pragma once

#include <memory>
#include <span>

#include "core/ops/step_data.h"
#include "core/program/binding.h"
#include "core/program/kernel_options.h"
#include "kernels/attention/kernels.h"

// Runs the decoder's attention op (core/ops/attention.h) on the attention library.

namespace infer_dist::kernels {

// These convert the decoder's types to the attention library's.
AttentionSpec attention_spec(const AttentionShape& shape, DType dtype);
AttentionOptions attention_options(const KernelOptions& options);
AttentionSequence attention_sequence(const StepSequence& sequence);
AttentionCapacity attention_capacity(const Sizes& sizes);

// The workspace that the op needs, which is the same for all buckets.
int64_t attention_workspace(const AttentionSpec& spec, const AttentionKernels& kernels);
Kernel bind_attention(const Binding& node, std::span<const Sizes> buckets,
                      std::shared_ptr<AttentionKernels> kernels, void* stream);

}  // namespace infer_dist::kernels
