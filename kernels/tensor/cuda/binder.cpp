#include "kernels/tensor/cuda/binder.h"

#include <algorithm>

#include "core/ops/elementwise.h"
#include "core/ops/linear.h"
#include "core/ops/tensor/matmul.h"
#include "core/passes/tensor/assign_strides.h"
#include "kernels/attention/attention_cuda.h"
#include "kernels/attention/decoder_op.h"
#include "kernels/attention/dense_op.h"
#include "kernels/backends/cuda_kernels.h"
#include "kernels/backends/kernel_table.h"
#include "kernels/tensor/cuda/kernels.h"
#include "kernels/tensor/cuda/matmul.h"

namespace infer_dist::kernels {
namespace {

const std::vector<KernelEntry<CudaContext>>& cuda_tensor_kernels() {
  static const std::vector<KernelEntry<CudaContext>> table = {
      {pointwise_cuda},
      {concat_cuda},
      {gather_cuda},
      {scatter_cuda},
      {reduce_cuda},
      {softmax_cuda},
      {normalize_cuda},
      {top_k_cuda},
      {pool_cuda},
      {cumulative_sum_cuda},
      {direct_convolution_cuda},
  };
  return table;
}

// The operands of a decoder op, made from those of a tensor op. The decoder's kernels take matrices of one
// dtype, whose rows are contiguous and 16-byte aligned.
class DecoderOperands {
 public:
  explicit DecoderOperands(DType dtype) : dtype_(dtype) {}
  bool are_valid() const { return are_valid_; }

  // All axes but the last become the rows.
  Operand matrix(Operand operand) {
    if (!operand) return operand;
    const Extents shape = extents_of(operand);
    const Extents flat{operand.elements({}) / shape.back(), shape.back()};
    const Extents strides = reshaped_strides(shape, operand.strides, flat).value_or(Extents{0, 0});
    constexpr int64_t most_rows = 1 << 17;
    are_valid_ = are_valid_ && operand.dtype == dtype_ && flat[0] <= most_rows && flat[1] % 8 == 0 &&
                 strides[1] == 1 && strides[0] >= flat[1] && strides[0] % 8 == 0 &&
                 flat[0] * strides[0] <= INT32_MAX &&
                 (reinterpret_cast<uintptr_t>(operand.data) | operand.input_offset) % 16 == 0;
    operand.shape = {flat[0], flat[1]};
    operand.strides = strides;
    return operand;
  }

 private:
  DType dtype_;
  bool are_valid_ = true;
};

std::optional<Binding> as_linear(const Binding& node) {
  if (!node.op.is<op::MatMul>() || !node.op.as<op::MatMul>().has_weights) return std::nullopt;
  auto [a, b, bias] = node.in<op::MatMul>();
  std::swap(b.shape[1], b.shape[2]);
  std::swap(b.strides[1], b.strides[2]);
  DecoderOperands operands(a.dtype);
  const Binding linear{op::Linear{},
                       {operands.matrix(a), operands.matrix(b), operands.matrix(bias), {}, {}},
                       {operands.matrix(node.outputs[0])},
                       node.workspace};
  return operands.are_valid() && a.dtype != DType::float32 ? std::optional(linear) : std::nullopt;
}

std::shared_ptr<AttentionKernels> dense_attention_kernels(const AttentionSpec& spec) {
  return make_cuda_attention(spec, {});
}

}  // namespace

bool CudaTensorOps::has_kernel(const Op& op) {
  return op.is<op::MatMul, op::DenseAttention>() || find_kernel(cuda_tensor_kernels(), op) != nullptr;
}

int64_t CudaTensorOps::workspace_bytes(const Op& op, const std::vector<TensorType>& inputs) {
  if (op.is<op::MatMul>()) return cuda_linear_workspace;
  if (op.is<op::Convolution>()) return CudnnConvolutions::workspace_bytes;
  if (!op.is<op::DenseAttention>()) return 0;
  const AttentionSpec spec = dense_attention_spec(op, inputs);
  return attention_workspace(spec, *dense_attention_kernels(spec));
}

Kernel CudaTensorOps::bind(const Binding& node, const BindContext& context) {
  if (node.op.is<op::DenseAttention>())
    return bind_dense_attention(node, dense_attention_kernels(dense_attention_spec(node)), memory_,
                                context_.stream);
  if (const std::optional<Binding> linear = as_linear(node))
    return bind_tuned_matmul(*linear, node.op.as<op::MatMul>().activation, context);
  if (node.op.is<op::MatMul>())
    return bind_cublas_matmul(node, cublas_ ? *cublas_ : cublas_.emplace(), context_);
  if (node.op.is<op::Convolution>() && node.inputs[0].elements({}) > 0) {
    if (!cudnn_) cudnn_ = make_cudnn_convolutions(context_);
    if (Kernel kernel = cudnn_ ? cudnn_->bind(node) : Kernel()) return kernel;
  }
  return find_kernel(cuda_tensor_kernels(), node.op)->bind(context_, node);
}

// The activation works in place, in the GEMM's epilogue or as a kernel of its own.
Kernel CudaTensorOps::bind_tuned_matmul(const Binding& linear, std::optional<ActivationFunction> activation,
                                        const BindContext& context) {
  std::vector<Binding> group = {linear};
  if (activation) group.push_back({op::Activation{*activation}, {linear.outputs[0], {}}, linear.outputs});
  // The GEMM prefetches the weights of the next ones.
  std::vector<Binding> later;
  for (auto node = context.later_nodes.begin(); node != context.later_nodes.end() && later.size() < 2;
       ++node) {
    if (const std::optional<Binding> next = as_linear(*node)) later.push_back(*next);
  }
  std::vector<Kernel> kernels;
  for (const KernelChoice& choice : choose_cuda_kernels(group, linear.outputs[0].rows().factor,
                                                        linears_.fusion_settings(group, context.buckets))) {
    kernels.push_back(choice.nodes.begin == 0
                          ? linears_.bind(group, choice.nodes, {context.buckets, nullptr, later})
                          : bind_cuda_kernel(choice.kind, std::span(group).subspan(1), context_));
  }
  return [kernels](const Launch& launch) {
    for (const Kernel& kernel : kernels) kernel(launch);
  };
}

}  // namespace infer_dist::kernels
