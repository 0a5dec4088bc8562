#include "models/blocks/attention.h"

#include <cmath>

#include "core/ops/attention.h"
#include "core/ops/rope.h"
#include "core/ops/view.h"
#include "models/blocks/builder.h"

namespace infer_dist::models {
namespace {

// Projects x to heads along `axis`, and applies their QK-norm, if they have one.
ValueId project_heads(DecoderBuilder& builder, ValueId x, const Projection& projection, int64_t width,
                      const Axis& axis, const std::optional<RmsNorm>& norm) {
  // A norm with a head size works on each head separately, so it can run on a shard of the heads.
  if (!norm || norm->head_size > 0) {
    const ValueId heads = projection.apply(builder, x, width, axis);
    return norm ? (*norm)(builder, heads) : heads;
  }
  // A norm across heads needs whole rows. Shards by heads can be uneven or overlap, so the projection is cut
  // into equal shards, which can be all-gathered, and each rank then keeps its local heads.
  const ValueId rows = (*norm)(builder, projection.apply(builder, x, width, Axis{}));
  return builder.graph().apply(projection.module + ".heads", op::Reshard{axis}, {rows});
}

ValueId project_queries(DecoderBuilder& builder, const SelfAttention& attention, ValueId x) {
  const HeadShape& heads = attention.heads;
  const Axis axis{Axis::Kind::query_heads, heads.query, heads.kv, heads.size};
  const ValueId q =
      project_heads(builder, x, attention.qkv.query, heads.query_width(), axis, attention.query_norm);
  return attention.rope ? attention.rope->apply(builder, "rope_q", q) : q;
}

void append_keys_and_values(DecoderBuilder& builder, const SelfAttention& attention, ValueId x) {
  const HeadShape& heads = attention.heads;
  const Axis axis{Axis::Kind::kv_heads, heads.query, heads.kv, heads.size};
  ValueId k = project_heads(builder, x, attention.qkv.key, heads.kv_width(), axis, attention.key_norm);
  const ValueId v = attention.qkv.value.apply(builder, x, heads.kv_width(), axis);
  if (attention.rope) k = attention.rope->apply(builder, "rope_k", k);

  LayerCache& cache = builder.cache();
  const auto appended =
      builder.graph().add(builder.scoped("append"), op::AppendKv{heads.size, builder.settings().page_size},
                          {k, v, cache.rows, cache.tensors.at(0), cache.tensors.at(1)});
  cache.tensors = {appended.k_cache, appended.v_cache};
}

}  // namespace

QkvProjections split_qkv(const Projection& fused, const HeadShape& heads) {
  const int64_t keys = heads.query_width();
  const int64_t values = keys + heads.kv_width();
  const int64_t end = values + heads.kv_width();
  return {fused.slice(end, {{0, keys}}), fused.slice(end, {{keys, values}}),
          fused.slice(end, {{values, end}})};
}

QkvProjections split_qkv_by_head(const Projection& fused, const HeadShape& heads) {
  const auto third = [&](int64_t part) {
    std::vector<Range> outputs;
    for (int64_t head = 0; head < heads.query; ++head) {
      const int64_t first = (3 * head + part) * heads.size;
      outputs.push_back({first, first + heads.size});
    }
    return fused.slice(3 * heads.query_width(), std::move(outputs));
  };
  return {third(0), third(1), third(2)};
}

ValueId SelfAttention::operator()(DecoderBuilder& builder, ValueId x) const {
  const ValueId q = project_queries(builder, *this, x);
  if (builder.owns_cache()) append_keys_and_values(builder, *this, x);

  const LayerCache& cache = builder.cache();
  const ValueId keys = cache.tensors.at(0);
  const ValueId values = cache.tensors.at(1);
  op::Attention::Inputs<ValueId> inputs{q, keys, values, cache.page_table, builder.kv_lengths()};
  if (!alibi_slopes.empty())
    inputs.alibi_slopes = builder.graph().add_constant_row(builder.scoped("slopes"), alibi_slopes);

  const AttentionShape shape{.query_heads = heads.query,
                             .kv_heads = heads.kv,
                             .head_size = heads.size,
                             .group = heads.query / heads.kv,
                             .page_size = builder.settings().page_size,
                             .window = cache.window,
                             .kv_dtype = builder.graph().type(keys).dtype};
  const float magnitude = rope ? rope->deferred_magnitude() : 1;
  const float factor = scale.value_or(1 / std::sqrt(static_cast<float>(heads.size))) * magnitude * magnitude;
  const ValueId attended = builder.apply(
      "attention", op::Attention{.shape = shape, .scale = factor, .soft_cap = soft_cap}, inputs);
  return output.apply(builder, attended, builder.width_of(x));
}

DecoderLayer attention_layer(const HeadShape& heads, int32_t window, ModelBlock forward) {
  return {.heads = heads,
          .state = {.tensors = {{"k", heads.kv_width()}, {"v", heads.kv_width()}}, .window = window},
          .forward = std::move(forward)};
}

}  // namespace infer_dist::models
