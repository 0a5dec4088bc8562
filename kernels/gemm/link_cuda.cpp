#include "kernels/gemm/link_cuda.h"

#include "kernels/float8/quantize_cuda.h"
#include "kernels/gemm/ordered_cuda.h"
#include "kernels/gemm/skinny/launch.h"

namespace infer_dist {

LinearLink::LinearLink(const Parts& parts, const GemmPlans* plans, const HopperGemm* hopper,
                       const CudaContext& context)
    : context_(context),
      plans_(plans),
      hopper_(hopper),
      y_(parts.linear.binding->outputs[0]),
      later_weights_(parts.linear.binding->later_weights),
      norm_(parts.norm.kernel),
      quantize_(parts.quantize.kernel),
      linear_(parts.linear.kernel),
      epilogue_op_(parts.epilogue_op.kernel) {
  if (norm_ && quantize_)
    quantizing_norm_ = bind_quantizing_norm(*parts.norm.binding, *parts.quantize.binding, context);
  if (parts.next_quantize != nullptr)
    quantizing_epilogue_op_ =
        bind_quantizing_activation(*parts.epilogue_op.binding, *parts.next_quantize, context);
  if (plans == nullptr) return;

  gemm_ = plain_gemm(*parts.linear.binding);
  const auto read = epilogue_op_ ? with_epilogue(gemm_, y_, *parts.epilogue_op.binding) : std::nullopt;
  fuses_epilogue_ = read && (hopper == nullptr || HopperGemm::supports_epilogue(read->epilogue));
  if (fuses_epilogue_) gemm_ = *read;

  if (!quantize_) {
    gemv_ = gemm_;
  } else if (is_plain_quantize(*parts.quantize.binding) && HopperGemm::fits_gemv(gemm_)) {
    gemv_ = with_quantize(gemm_, *parts.quantize.binding);
  }
  const auto normed = norm_ && gemv_ ? with_norm(*gemv_, *parts.norm.binding) : std::nullopt;
  fuses_norm_ = normed.has_value();
  if (fuses_norm_) gemv_ = normed;
}

bool LinearLink::run(const Launch& launch, bool is_quantized) const {
  const int64_t rows = launch.rows(y_);
  const GemmPlan* plan = plans_ != nullptr ? &plans_->at(rows) : nullptr;
  const bool is_ours = plan != nullptr && plan->prefers_ours(fuses_epilogue_ ? saved_by_epilogue(rows) : 0);
  if (is_ours && rows == 1 && gemv_ && !is_quantized) {
    if (norm_ && !fuses_norm_) norm_(launch);
    launch_ours(*gemv_, rows, *plan);
  } else {
    make_x(launch, is_quantized);
    is_ours ? launch_ours(gemm_, rows, *plan) : linear_(launch);
  }
  if (!epilogue_op_ || (is_ours && fuses_epilogue_)) return false;
  (quantizing_epilogue_op_ ? quantizing_epilogue_op_ : epilogue_op_)(launch);
  return static_cast<bool>(quantizing_epilogue_op_);
}

void LinearLink::make_x(const Launch& launch, bool is_quantized) const {
  if (quantizing_norm_) return quantizing_norm_(launch);
  if (norm_) norm_(launch);
  if (quantize_ && !is_quantized) quantize_(launch);
}

void LinearLink::launch_ours(FusedGemm gemm, int64_t rows, const GemmPlan& plan) const {
  gemm.rows = static_cast<int32_t>(rows);
  if (plan.tiling) return hopper_->launch(gemm, *plan.tiling, later_weights_);
  context_.options.fixed_order ? launch_ordered_gemm(gemm, context_) : launch_skinny_gemm(gemm, context_);
}

// In microseconds. A reader of its own reads the product and writes as much as half of it. One that
// quantises also spares a kernel, which reads that half.
float LinearLink::saved_by_epilogue(int64_t rows) const {
  constexpr float launch = 1.5F;
  constexpr float bytes_a_microsecond = 3e6F;
  const float pass = static_cast<float>(rows * y_.columns * size_of(y_.dtype)) / bytes_a_microsecond;
  return quantizing_epilogue_op_ ? 0.5F * pass : launch + 1.5F * pass;
}

}  // namespace infer_dist
