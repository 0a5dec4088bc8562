#include "kernels/backends/cuda_target.h"

#include "core/base/error.h"
#include "core/ops/attention.h"
#include "core/ops/linear.h"
#include "core/ops/moe.h"
#include "core/ops/rope.h"
#include "kernels/attention/decoder_op.h"
#include "kernels/attention/layout.h"
#include "kernels/backends/cuda_fusion.h"
#include "kernels/gemm/fused/gemm.h"
#include "kernels/norm/norm.h"

namespace infer_dist::kernels {
namespace {

template <typename Kind>
InputsOf<Kind, TensorType> named_types(const std::vector<TensorType>& inputs) {
  return name_operands<InputsOf<Kind, TensorType>>(inputs);
}

void require_head_size(int32_t head_size) {
  if (head_size % 8 == 0 && head_size <= largest_head_size) return;
  throw InputError("the CUDA backend needs a head size that is a multiple of 8 up to {}, not {}",
                   largest_head_size, head_size);
}

void require_rope(int32_t head_size, const TensorType& frequencies) {
  require_head_size(head_size);
  if (!frequencies || 2 * frequencies.columns() % 8 == 0) return;
  throw InputError(
      "the CUDA backend needs the head size times partial_rotary_factor to be a multiple of 8, not {}",
      2 * frequencies.columns());
}

void require_norm(const op::Norm& norm, int64_t width) {
  if (norm.is_plain() && (width % 8 != 0 || width > widest_cuda_norm)) {
    throw InputError("the CUDA backend needs a hidden size that is a multiple of 8 up to {}, not {}",
                     widest_cuda_norm, width);
  }
  if (width % 8 != 0)
    throw InputError("the CUDA backend needs hidden and head sizes that are multiples of 8, not {}", width);
}

template <typename Kind>
void require_equal_types(const std::vector<TensorType>& inputs) {
  const auto in = named_types<Kind>(inputs);
  if (in.weight.dtype != in.x.dtype)
    throw Error("the CUDA backend needs {}'s weight in the type of x", Kind::name);
}

class TypicalCudaTarget final : public Target {
 public:
  std::span<const Fusion> fusions() const override { return cuda_fusions(); }
  std::vector<Range> fusion_groups(const Graph& graph, std::span<const NodeId> order) const override {
    return find_cuda_fusion_groups(graph, order);
  }

  int64_t workspace_bytes(const Op& op, const std::vector<TensorType>& inputs) const override {
    require_cuda_support(op, inputs);
    if (!op.is<op::Attention>()) return op.is<op::Linear>() ? cuda_linear_workspace : 0;
    const AttentionShape& shape = op.as<op::Attention>().shape;
    const AttentionTiling tiling{
        .decode_rows = 64, .decode_workers = 132, .prefill_rows = 128, .prefill_workers = 0};
    const AttentionLayout layout(attention_spec(shape, named_types<op::Attention>(inputs).q.dtype), tiling,
                                 {});
    // Each row of split-KV partial results has head_size accumulators, plus the softmax's maximum and
    // denominator.
    return layout.partial_rows() * (shape.head_size + 2) * size_of(DType::float32);
  }
};

}  // namespace

void require_cuda_support(const Op& op, const std::vector<TensorType>& inputs) {
  if (op.is<op::Attention>()) require_head_size(op.as<op::Attention>().shape.head_size);
  if (op.is<op::Rope>()) require_rope(op.as<op::Rope>().head_size, named_types<op::Rope>(inputs).frequencies);
  if (op.is<op::AppendKv>())
    require_rope(op.as<op::AppendKv>().head_size, named_types<op::AppendKv>(inputs).frequencies);
  if (op.is<op::Norm>()) require_norm(op.as<op::Norm>(), named_types<op::Norm>(inputs).weight.columns());
  if (op.is<op::Linear>()) require_equal_types<op::Linear>(inputs);
  if (op.is<op::ExpertLinear>()) require_equal_types<op::ExpertLinear>(inputs);
}

const Target& typical_cuda_target() {
  static const TypicalCudaTarget target;
  return target;
}

}  // namespace infer_dist::kernels
