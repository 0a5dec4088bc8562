#pragma once

#include <memory>

#include "core/ops/tensor/dense_attention.h"
#include "core/program/binding.h"
#include "core/program/memory.h"
#include "kernels/attention/kernels.h"

// Runs op::DenseAttention on the attention library.

namespace infer_dist::kernels {

AttentionSpec dense_attention_spec(const Op& op, const std::vector<TensorType>& inputs);
AttentionSpec dense_attention_spec(const Binding& node);

// The shapes never change, so this plans the work once, into memory that the kernel owns.
Kernel bind_dense_attention(const Binding& node, std::shared_ptr<AttentionKernels> kernels, Memory& memory,
                            void* stream);

}  // namespace infer_dist::kernels
