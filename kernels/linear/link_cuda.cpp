#include "kernels/linear/link_cuda.h"

#include "kernels/float8/quantize_cuda.h"
#include "kernels/linear/ordered_cuda.h"
#include "kernels/linear/streaming/launch.h"

namespace infer_dist {

LinearLink::LinearLink(const Parts& parts, const ProductPlans* plans, const TiledLinears* tiled,
                       const CudaContext& context)
    : context_(context),
      plans_(plans),
      tiled_(tiled),
      y_(parts.product.binding->outputs[0]),
      later_weights_(parts.product.binding->later_weights),
      norm_(parts.norm.kernel),
      quantize_(parts.quantize.kernel),
      product_(parts.product.kernel),
      reader_(parts.reader.kernel) {
  if (norm_ && quantize_)
    quantizing_norm_ = bind_quantizing_norm(*parts.norm.binding, *parts.quantize.binding, context);
  if (parts.next_quantize != nullptr)
    quantizing_reader_ = bind_quantizing_activation(*parts.reader.binding, *parts.next_quantize, context);
  if (plans == nullptr) return;

  layer_ = plain_linear(*parts.product.binding);
  const auto read = reader_ ? with_reader(layer_, y_, *parts.reader.binding) : std::nullopt;
  takes_reader_ = read && (tiled == nullptr || TiledLinears::takes(read->output));
  if (takes_reader_) layer_ = *read;

  if (!quantize_) {
    lone_layer_ = layer_;
  } else if (is_plain_quantize(*parts.quantize.binding) && TiledLinears::holds_lone_row(layer_)) {
    lone_layer_ = with_quantize(layer_, *parts.quantize.binding);
  }
  const auto normed = norm_ && lone_layer_ ? with_norm(*lone_layer_, *parts.norm.binding) : std::nullopt;
  takes_norm_ = normed.has_value();
  if (takes_norm_) lone_layer_ = normed;
}

bool LinearLink::run(const Launch& launch, bool is_quantized) const {
  const int64_t rows = launch.rows(y_);
  const ProductPlan* plan = plans_ != nullptr ? &plans_->at(rows) : nullptr;
  const bool is_ours = plan != nullptr && plan->prefers_ours(takes_reader_ ? saved_by_reading(rows) : 0);
  if (is_ours && rows == 1 && lone_layer_ && !is_quantized) {
    if (norm_ && !takes_norm_) norm_(launch);
    launch_ours(*lone_layer_, rows, *plan);
  } else {
    make_x(launch, is_quantized);
    is_ours ? launch_ours(layer_, rows, *plan) : product_(launch);
  }
  if (!reader_ || (is_ours && takes_reader_)) return false;
  (quantizing_reader_ ? quantizing_reader_ : reader_)(launch);
  return static_cast<bool>(quantizing_reader_);
}

void LinearLink::make_x(const Launch& launch, bool is_quantized) const {
  if (quantizing_norm_) return quantizing_norm_(launch);
  if (norm_) norm_(launch);
  if (quantize_ && !is_quantized) quantize_(launch);
}

void LinearLink::launch_ours(FusedLinear layer, int64_t rows, const ProductPlan& plan) const {
  layer.rows = static_cast<int32_t>(rows);
  if (plan.tiling) return tiled_->launch(layer, *plan.tiling, later_weights_);
  context_.options.fixed_order ? launch_ordered(layer, context_) : launch_streaming(layer, context_);
}

// In microseconds. A reader of its own reads the product and writes as much as half of it. One that
// quantises also spares a kernel, which reads that half.
float LinearLink::saved_by_reading(int64_t rows) const {
  constexpr float launch = 1.5F;
  constexpr float bytes_a_microsecond = 3e6F;
  const float pass = static_cast<float>(rows * y_.columns * size_of(y_.dtype)) / bytes_a_microsecond;
  return quantizing_reader_ ? 0.5F * pass : launch + 1.5F * pass;
}

}  // namespace infer_dist
