#include "kernels/linear/linear_cuda.h"

#include "core/error.h"
#include "kernels/linear/ordered_cuda.h"
#include "kernels/linear/streaming/launch.h"

namespace infer_dist {
namespace {

// About what a kernel of its own takes to read a product and write as much as half of it, in microseconds.
float reader_time(int64_t rows, const Operand& product) {
  constexpr float launch = 1.5F;
  constexpr float bytes_a_microsecond = 3e6F;
  return launch +
         1.5F * static_cast<float>(rows * product.columns * size_of(product.dtype)) / bytes_a_microsecond;
}

}  // namespace

CudaLinears::CudaLinears(const CudaContext& context,
                         const std::optional<std::filesystem::path>& tuning_folder)
    : context_(context),
      tiled_(context.is_hopper && !context.options.portable_linears ? std::make_unique<TiledLinears>(context)
                                                                    : nullptr),
      planner_(context, tiled_.get(), tuning_folder) {}

void CudaLinears::launch_ours(FusedLinear layer, int64_t rows, const ProductPlan& plan,
                              std::span<const Operand> later_weights) const {
  layer.rows = static_cast<int32_t>(rows);
  if (plan.tiling) return tiled_->launch(layer, *plan.tiling, later_weights);
  context_.options.fixed_order ? launch_ordered(layer, context_) : launch_streaming(layer, context_);
}

Kernel CudaLinears::bind(const Binding& binding) {
  const Operand x = binding.inputs[0];
  if (binding.inputs[1].dtype != x.dtype) throw Error("a CUDA linear needs its weight in the type of x");
  return [this, x, layer = plain_linear(binding), plans = &planner_.plan(binding),
          workspace = binding.workspace, later_weights = binding.later_weights](const Launch& launch) {
    ProductPlan& plan = plans->at(launch.rows(x));
    if (!plan.library || plan.prefers_ours(0)) return launch_ours(layer, launch.rows(x), plan, later_weights);
    plan.library->launch(layer, plan.algorithm, workspace, context_.stream);
  };
}

Kernel CudaLinears::bind_chain(std::span<const Binding> chain, const std::vector<Kernel>& parts) {
  const bool has_norm = !std::holds_alternative<op::Linear>(chain.front().op);
  const bool has_reader = !std::holds_alternative<op::Linear>(chain.back().op);
  const Binding& linear = chain[has_norm ? 1 : 0];
  const Operand x = linear.inputs[0];
  const Operand product = linear.outputs[0];
  if (x.dtype == DType::float32 || (context_.options.fixed_order && !tiled_)) return {};

  std::optional<FusedLinear> read;
  if (has_reader) read = with_reader(plain_linear(linear), product, chain.back());
  if (read && tiled_ && !TiledLinears::takes(read->output)) read.reset();
  const FusedLinear layer = read.value_or(plain_linear(linear));
  const std::optional<FusedLinear> normed = has_norm ? with_norm(layer, chain.front()) : std::nullopt;

  return [=, this, takes_reader = read.has_value(), plans = &planner_.plan(linear),
          later_weights = linear.later_weights](const Launch& launch) {
    const int64_t rows = launch.rows(x);
    const ProductPlan& plan = plans->at(rows);
    if (!plan.prefers_ours(takes_reader ? reader_time(rows, product) : 0)) {
      for (const Kernel& part : parts) part(launch);
      return;
    }
    const bool takes_norm = normed && rows == 1;
    if (has_norm && !takes_norm) parts.front()(launch);
    launch_ours(takes_norm ? *normed : layer, rows, plan, later_weights);
    if (has_reader && !takes_reader) parts.back()(launch);
  };
}

}  // namespace infer_dist
