#include "kernels/gemm/linear_cuda.h"

#include "core/base/error.h"
#include "kernels/cuda/binders.h"
#include "kernels/gemm/link_cuda.h"

namespace infer_dist {

CudaLinears::CudaLinears(const CudaContext& context,
                         const std::optional<std::filesystem::path>& tuning_folder)
    : context_(context),
      hopper_(context.is_hopper && !context.options.portable_linears ? std::make_unique<HopperGemm>(context)
                                                                     : nullptr),
      planner_(context, hopper_.get(), tuning_folder) {}

bool CudaLinears::is_planned(const Binding& linear) const {
  const auto* scaled = std::get_if<op::ScaledLinear>(&linear.op);
  return scaled == nullptr || (hopper_ && scaled->dtype != DType::float32);
}

Kernel CudaLinears::bind(const Binding& binding) {
  const Operand x = binding.inputs[0];
  if (binding.inputs[1].dtype != x.dtype) throw Error("a CUDA linear needs its weight in the type of x");
  if (!is_planned(binding)) return bind_cuda(std::get<op::ScaledLinear>(binding.op), binding, context_);
  GemmPlans* plans = &planner_.plan(binding);
  const Kernel by_library = [x, plans, gemm = plain_gemm(binding), workspace = binding.workspace,
                             stream = context_.stream](const Launch& launch) {
    GemmPlan& plan = plans->at(launch.rows(x));
    if (!plan.library) throw Error("a product was left to cuBLASLt, which has no plan for it");
    plan.library->launch(gemm, plan.algorithm, workspace, stream);
  };
  return [link = LinearLink({.linear = {&binding, by_library}}, plans, hopper_.get(), context_)](
             const Launch& launch) { link.run(launch, false); };
}

Kernel CudaLinears::bind_chain(std::span<const Binding> chain, const std::vector<Kernel>& parts) {
  if (chain.front().inputs[0].dtype == DType::float32 || (context_.options.fixed_order && !hopper_))
    return {};
  std::vector<LinearLink> links;
  size_t index = 0;
  const auto take = [&]<typename... Kinds>(Kinds...) -> LinearLink::Part {
    if (index == chain.size() || !(std::holds_alternative<Kinds>(chain[index].op) || ...)) return {};
    ++index;
    return {&chain[index - 1], parts[index - 1]};
  };
  while (index < chain.size()) {
    const LinearLink::Parts own{take(op::Norm{}, op::AddNorm{}), take(op::Quantize{}),
                                take(op::Linear{}, op::ScaledLinear{}),
                                take(op::Activation{}, op::GatedActivation{}, op::RotaryAppend{}),
                                index < chain.size() ? &chain[index] : nullptr};
    if (own.linear.binding == nullptr) throw Error("a chain has no product");
    const Binding& linear = *own.linear.binding;
    links.emplace_back(own, is_planned(linear) ? &planner_.plan(linear) : nullptr, hopper_.get(), context_);
  }
  return [links = std::move(links)](const Launch& launch) {
    bool is_quantized = false;
    for (const LinearLink& link : links) is_quantized = link.run(launch, is_quantized);
  };
}

}  // namespace infer_dist
