#pragma once

#include <memory>

#include "core/program/backend.h"
#include "kernels/attention/kernels.h"

// The decoder's attention op, in the terms of the attention library.

namespace infer_dist {

AttentionSpec attention_spec(const AttentionShape& shape, DType dtype);
AttentionOptions attention_options(const KernelOptions& options);
AttentionSequence attention_sequence(const StepSequence& sequence);
AttentionCapacity attention_capacity(const Bucket& bucket);

// What the op needs for any bucket.
int64_t attention_workspace(const AttentionSpec& spec, const AttentionKernels& kernels);
Kernel bind_attention(const Binding& binding, std::shared_ptr<AttentionKernels> kernels, void* stream);

}  // namespace infer_dist
