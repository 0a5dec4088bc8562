#include "core/ops/attention.h"

#include <algorithm>

#include "core/ops/step_inputs.h"
#include "core/passes/partition.h"

namespace infer_dist::op {

TensorType Attention::cache_type(DType dtype) const {
  return matrix_type(shape.cache_dtype(dtype), symbol::pages,
                     int64_t{shape.kv_heads} * shape.page_size * shape.head_size);
}

Attention::Outputs<OutputType> Attention::infer(const Inputs<InputType>& in) const {
  expect(is_float(in.q.dtype) && in.q.rows() == symbol::tokens,
         "q must be a float matrix with a row for each token");
  expect(in.q.columns() == int64_t{shape.query_heads} * shape.head_size,
         "q's width must be the number of heads times the head size");
  expect(shape.group > 0 && ceil_div(shape.query_heads + shape.group_offset, shape.group) == shape.kv_heads,
         "kv_heads must be the number of GQA groups that the query heads span");
  expect(in.k_cache == cache_type(in.q.dtype) && in.k_cache == in.v_cache,
         "both caches must be [pages, kv_heads * page_size * head_size] in the KV cache's dtype");
  expect(in.page_table.dtype == DType::int32 && in.page_table.rows() == symbol::slots,
         "the page table must be int32 with a row for each slot");
  expect(in.kv_lengths == integer_per(symbol::sequences), "kv_lengths must be int32[S, 1]");
  if (in.alibi_slopes) expect_vector(in.alibi_slopes, DType::float32, shape.query_heads);
  expect(!in.plan || in.plan == blob_type(), "plan must be uint8[?, 1]");
  return {matrix_type(in.q.dtype, in.q.rows(), in.q.columns() + int64_t{spare_heads} * shape.head_size)};
}

void Attention::partition(Partitioner& p, const Inputs<ValueId>& in) const {
  Attention own = *this;
  own.shape = shard_of(shape, p.parallel());
  if (p.gathers())
    own.spare_heads =
        static_cast<int32_t>(ceil_div(shape.query_heads, p.parallel().size)) - own.shape.query_heads;
  Inputs<ValueId> local{p.sharded(in.q, Axis::Kind::query_heads), p.sharded(in.k_cache, Axis::Kind::kv_heads),
                        p.sharded(in.v_cache, Axis::Kind::kv_heads), p.replicated(in.page_table),
                        p.replicated(in.kv_lengths)};
  if (in.alibi_slopes != no_value) {
    const Value& slopes = p.unsharded(in.alibi_slopes);
    const Range heads = even_part(shape.query_heads, p.parallel().size, p.parallel().rank);
    const std::vector<float> all = slopes.constant.floats();
    local.alibi_slopes =
        p.graph().add_constant_row(slopes.name, {all.begin() + heads.begin, all.begin() + heads.end});
  }
  p.emit(own, local, p.sharding(in.q));
}

int64_t Attention::flops(const Inputs<InputType>& in, const Workload& work) const {
  // The number of attention scores for a sequence's first `queries` queries. Each query sees one more key
  // than the query before, until the sliding window is full.
  const auto scores_up_to = [&](int64_t queries) {
    const int64_t growing = shape.window > 0 ? std::min<int64_t>(queries, shape.window) : queries;
    return growing * (growing + 1) / 2 + (queries - growing) * shape.window;
  };
  int64_t scores = 0;
  for (const Range& positions : work.sequences)
    scores += scores_up_to(positions.end) - scores_up_to(positions.begin);
  return 4 * scores * in.q.columns();
}

void Attention::count_bytes(const Inputs<InputType>& in, const Workload& work, Inputs<int64_t>& bytes) const {
  int64_t keys = 0;
  for (const Range& positions : work.sequences)
    keys += shape.window > 0 ? std::min(positions.end, positions.size() + shape.window - 1) : positions.end;
  bytes.k_cache = bytes.v_cache = keys * shape.kv_heads * shape.head_size * size_of(in.k_cache.dtype);
}

std::string Attention::attributes() const {
  return fmt::format("heads={}/{} group={}+{} window={} scale={}{}", shape.query_heads, shape.kv_heads,
                     shape.group, shape.group_offset, shape.window, scale,
                     soft_cap > 0 ? fmt::format(" cap={}", soft_cap) : "");
}

std::string Attention::label(const Inputs<InputType>&) const {
  return shape.window > 0 ? fmt::format("{} window {}", name, shape.window) : name;
}

}  // namespace infer_dist::op
