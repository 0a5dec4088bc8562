#include "kernels/cuda/needs.h"

#include "core/base/error.h"
#include "kernels/attention/decoder_op.h"
#include "kernels/attention/layout.h"

namespace infer_dist {

void require_cuda_support(const Op& op, std::span<const MatrixType> inputs) {
  if (const auto* attention = std::get_if<op::Attention>(&op)) {
    const AttentionShape& shape = attention->shape;
    if (shape.head_size % 8 != 0 || shape.head_size > largest_head_size) {
      throw InputError("the CUDA backend needs a head size that is a multiple of 8 up to {}, not {}",
                       largest_head_size, shape.head_size);
    }
  }
  if (std::holds_alternative<op::ExpertLinear>(op) && inputs[3].dtype != inputs[0].dtype)
    throw Error("the CUDA backend needs experts' weights in the type of x");
  const bool norm = std::holds_alternative<op::Norm>(op) || std::holds_alternative<op::AddNorm>(op);
  if (norm && (inputs[0].columns % 8 != 0 || inputs[0].columns > widest_cuda_norm)) {
    throw InputError("the CUDA backend needs a hidden size that is a multiple of 8 up to {}, not {}",
                     widest_cuda_norm, inputs[0].columns);
  }
  if (std::holds_alternative<op::GroupedNorm>(op) && inputs[1].columns % 8 != 0) {
    throw InputError("the CUDA backend needs hidden and head sizes that are multiples of 8, not {}",
                     inputs[1].columns);
  }
  if (std::holds_alternative<op::RotateByTable>(op) && inputs[1].columns % 8 != 0) {
    throw InputError(
        "the CUDA backend needs the head size times partial_rotary_factor to be a multiple of 8, not {}",
        inputs[1].columns);
  }
}

int64_t typical_cuda_workspace(const Op& op, std::span<const MatrixType> inputs) {
  require_cuda_support(op, inputs);
  const auto* attention = std::get_if<op::Attention>(&op);
  if (attention == nullptr) return is_dense_product(op) ? cuda_linear_workspace : 0;
  const AttentionTiling tiling{
      .decode_rows = 64, .decode_workers = 132, .prefill_rows = 128, .prefill_workers = 0};
  const AttentionLayout layout(attention_spec(attention->shape, inputs[0].dtype), tiling, {});
  // A row of partial results is a head of sums, and their base and mass.
  return layout.partial_rows() * (attention->shape.head_size + 2) * size_of(DType::float32);
}

}  // namespace infer_dist
