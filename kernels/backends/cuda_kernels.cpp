#include "kernels/backends/cuda_kernels.h"

#include "core/base/error.h"
#include "kernels/backends/kernel_table.h"
#include "kernels/elementwise/elementwise.h"
#include "kernels/float8/float8.h"
#include "kernels/moe/hopper/launch.h"
#include "kernels/moe/moe.h"
#include "kernels/norm/norm.h"
#include "kernels/rope/rope.h"
#include "kernels/sample/sample.h"
#include "kernels/step/step.h"

namespace infer_dist::kernels {
namespace {

const std::vector<KernelEntry<CudaContext>>& cuda_kernels() {
  static const std::vector<KernelEntry<CudaContext>> table = {
      {begin_step_cuda},     {map_pages_cuda},     {embedding_cuda},
      {select_rows_cuda},    {join_shards_cuda},   {add_cuda},
      {multiply_cuda},       {scale_cuda},         {soft_cap_cuda},
      {activation_cuda},     {norm_cuda},          {rope_cuda},
      {append_kv_cuda},      {quantize_cuda},      {route_cuda},
      {group_routes_cuda},   {expert_linear_cuda}, {sum_experts_cuda},
      {process_logits_cuda}, {sample_cuda},        {rescore_cuda},
      {propose_tokens_cuda}, {choose_tokens_cuda}, {choose_in_nucleus_cuda},
  };
  return table;
}

Kernel bind_unfused(const Binding& node, const CudaContext& context) {
  if (node.op.is<op::ExpertLinear>()) {
    if (Kernel hopper = bind_hopper_grouped_gemm(node, context)) return hopper;
  }
  const KernelEntry<CudaContext>* entry = find_kernel(cuda_kernels(), node.op);
  if (entry == nullptr) throw Error("the CUDA backend has no kernel for {}", node.op.name());
  return entry->bind(context, node);
}

}  // namespace

Kernel bind_cuda_kernel(KernelChoice::Kind kind, std::span<const Binding> nodes, const CudaContext& context) {
  using Kind = KernelChoice::Kind;
  switch (kind) {
    case Kind::unfused: return bind_unfused(nodes.front(), context);
    case Kind::norm_quantize: return bind_function(norm_quantize_cuda, context, nodes);
    case Kind::activation_quantize: return bind_function(activation_quantize_cuda, context, nodes);
    case Kind::qk_norm_rope_append: return bind_function(qk_norm_rope_append_cuda, context, nodes);
    case Kind::route_and_group: return bind_function(route_and_group_cuda, context, nodes);
    case Kind::moe_gemv: return bind_function(moe_gemv_cuda, context, nodes);
    case Kind::gemm: break;
  }
  throw Error("a GEMM is bound by CudaLinears");
}

int64_t cuda_workspace(const Op& op, const std::vector<TensorType>& inputs, const CudaContext& context) {
  const KernelEntry<CudaContext>* entry = find_kernel(cuda_kernels(), op);
  return entry != nullptr ? entry->workspace_bytes(context, inputs) : 0;
}

}  // namespace infer_dist::kernels
