#pragma once

#include <algorithm>
#include <bit>
#include <cmath>

#include "kernels/attention/kernels.h"
#include "kernels/attention/tuned/arguments.cuh"

// Decides whether the tuned kernels can run a call, and builds their arguments.

namespace infer_dist::kernels {

inline bool is_tuned_bias(const AttentionTensors& tensors) {
  const TensorView& bias = tensors.bias;
  return is_float(bias.dtype) && bias.strides[3] == 1 && tensors.soft_cap == 0 &&
         !tensors.alibi_slopes.present();
}

inline bool is_tuned_case(const AttentionTensors& tensors, bool takes_bias) {
  const KvCache& cache = tensors.cache;
  const auto rare = {&tensors.custom_mask,   &tensors.scores,          &tensors.probabilities,
                     &tensors.random_values, &tensors.q_scale.tensor,  &cache.k_scale.tensor,
                     &cache.v_scale.tensor,  &tensors.out_scale.tensor};
  const auto heads = {&tensors.q, &cache.k, &cache.v, &tensors.out};
  // With an FP8 cache the queries are converted to float16. Tiny bfloat16 elements then underflow, and a
  // score scale above 1 would magnify that error, so such a call goes to the general kernel.
  const bool keeps_queries = cache.k.dtype == tensors.q.dtype || score_scale(tensors) <= 1;
  return (!tensors.bias.present() || (takes_bias && is_tuned_bias(tensors))) &&
         std::ranges::none_of(rare, &TensorView::present) && tensors.out.dtype == tensors.q.dtype &&
         keeps_queries &&
         std::ranges::all_of(heads, [](const TensorView* each) { return has_aligned_heads(*each); }) &&
         tensors.dropout.probability == 0 && cache.v_scale.value * tensors.out_scale.value == 1 &&
         score_scale(tensors) > 0 && std::isnormal(score_scale(tensors)) &&
         std::abs(cache.page_table.strides[1]) <= INT32_MAX;
}

inline TunedArguments tuned_arguments(const AttentionSpec& spec, const AttentionTiling& tiling,
                                      const AttentionTensors& tensors, const AttentionLaunch& launch) {
  const auto heads = [](const TensorView& view) {
    const int64_t packed = view.dtype == DType::float8_e4m3 ? 2 : 1;
    return HeadArray{view.data, view.strides[0] / packed, view.strides[1] / packed, view.strides[2] / packed};
  };
  const auto count = [](int64_t length) {
    return static_cast<int32_t>(std::min<int64_t>(length, INT32_MAX));
  };
  const KvCache& cache = tensors.cache;
  const TensorView& table = cache.page_table;
  const TensorView& slopes = tensors.alibi_slopes;
  const bool paged = spec.page_size > 0;
  const float scale = score_scale(tensors);
  const bool has_bias = tensors.bias.present();
  const bool modifiers = tensors.soft_cap > 0 || slopes.present();
  const AttentionWork work = launch.layout.view(launch.plan);
  const int64_t partial_rows = launch.layout.partial_rows();
  return {.offsets = work.offsets,
          .items = work.items,
          .lengths = static_cast<const int32_t*>(cache.lengths.data),
          .length_stride = cache.lengths.strides[0],
          .mask = spec.mask,
          .head_size = spec.head_size,
          .value_size = spec.value_size,
          .exponent_scale = has_bias    ? 1
                            : modifiers ? log2_e
                                        : scale * log2_e,
          .segments = tiling.order == AttentionOrder::segments,
          .long_decodes = launch.layout.capacity().decode_only && launch.layout.capacity().sequences < 512,
          .is_bfloat16 = spec.query_dtype == DType::bfloat16,
          .pages = {.table = paged ? static_cast<const int32_t*>(table.data) : nullptr,
                    .row_stride = table.strides[0],
                    .column_stride = static_cast<int32_t>(table.strides[1]),
                    .columns = paged ? count(table.shape[1]) : 1,
                    .pages = count(std::min(cache.k.shape[0], cache.v.shape[0])),
                    .shift = paged ? std::countr_zero(static_cast<uint32_t>(spec.page_size)) : 31},
          .q = heads(tensors.q),
          .k = heads(cache.k),
          .v = heads(cache.v),
          .modifiers = {.any = modifiers,
                        .scale = scale,
                        .cap = tensors.soft_cap,
                        .cap_power = tensors.soft_cap > 0 ? 2 * log2_e * scale / tensors.soft_cap : 0,
                        .slopes = static_cast<const float*>(slopes.data),
                        .sequence_stride = slopes.strides[0],
                        .head_stride = slopes.strides[1]},
          .out = heads(tensors.out),
          .lse = heads(tensors.lse),
          .partials = Partials::in(launch.workspace, partial_rows, spec.value_size),
          .arrivals = work.arrivals,
          .segment_sums = reinterpret_cast<float*>(static_cast<std::byte*>(launch.workspace) +
                                                   Partials::bytes(partial_rows, spec.value_size)),
          .times = launch.times,
          .bias = {heads(tensors.bias), tensors.bias.dtype, scale * log2_e}};
}

}  // namespace infer_dist::kernels
