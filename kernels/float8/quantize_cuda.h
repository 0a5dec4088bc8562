#pragma once

#include "kernels/cuda/context.h"

// Kernels that round their own results to e4m3. Each does the work of a node and of the Quantize that alone
// reads it, and is empty if it cannot.

namespace infer_dist {

Kernel bind_quantizing_norm(const Binding& norm, const Binding& quantize, const CudaContext& context);
Kernel bind_quantizing_activation(const Binding& activation, const Binding& quantize,
                                  const CudaContext& context);

// Whether it takes one scale for each row, and adds no zeros.
inline bool is_plain_quantize(const Binding& quantize) {
  const auto& layout = std::get<op::Quantize>(quantize.op);
  return layout.blocks() == 1 && layout.width == quantize.inputs[0].columns;
}

}  // namespace infer_dist
