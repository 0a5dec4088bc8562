#include "core/ops/rope.h"

#include "core/ops/step_inputs.h"
#include "core/passes/partition.h"

namespace infer_dist::op {
namespace {

void expect_heads(const TensorType& x, int32_t head_size) {
  expect(is_float(x.dtype) && x.rows() == symbol::tokens && head_size > 0 && x.columns() % head_size == 0,
         "q, k or x must be a float matrix with a row of whole heads for each token");
}

}  // namespace

Rope::Outputs<OutputType> Rope::infer(const Inputs<InputType>& in) const {
  expect_heads(in.x, head_size);
  expect(in.positions == integer_per(symbol::tokens), "positions must be int32[T, 1]");
  const int64_t pairs = in.frequencies.columns();
  expect_vector(in.frequencies, DType::float32, pairs);
  expect(2 * pairs <= head_size, "there must be no more frequencies than half the head size");
  if (in.long_frequencies) {
    expect_vector(in.long_frequencies, DType::float32, pairs);
    expect(in.long_context == in.positions,
           "with long_frequencies, the long-context flags must be int32[T, 1]");
  }
  return {in.x};
}

void Rope::partition(Partitioner& p, const Inputs<ValueId>& in) const {
  p.sharding(in.x).axis.head_size == head_size ? p.keep_sharding({in.x}) : p.replicate();
}

std::string Rope::attributes() const { return magnitude != 1 ? fmt::format("magnitude={}", magnitude) : ""; }

AppendKv::Outputs<OutputType> AppendKv::infer(const Inputs<InputType>& in) const {
  expect_heads(in.k, head_size);
  expect(in.k == in.v && in.cache_rows == integer_per(symbol::tokens),
         "k and v must have the same type, and cache_rows must be int32[T, 1]");
  expect(in.k_cache == in.v_cache && in.k_cache.rows() == symbol::pages &&
             in.k_cache.columns() == in.k.columns() * page_size &&
             (in.k_cache.dtype == in.k.dtype || in.k_cache.dtype == DType::float8_e4m3),
         "both caches must be [pages, k's width * page_size], in k's dtype or float8_e4m3fn");
  if (!in.q) return {in_place(in.k_cache), in_place(in.v_cache)};
  expect(in.q.dtype == in.k.dtype, "q must have the dtype of k");
  const Rope rope{head_size, magnitude};
  return {in_place(in.k_cache), in_place(in.v_cache),
          rope.infer({in.q, in.positions, in.frequencies, in.long_frequencies, in.long_context}).y};
}

// A rank caches only its local KV heads.
void AppendKv::partition(Partitioner& p, const Inputs<ValueId>& in) const {
  if (in.q != no_value) p.refuse("RoPE must be fused into it after partitioning");
  const ValueId k = p.sharded(in.k, Axis::Kind::kv_heads);
  const int64_t page_width = p.graph().type(k).columns() * page_size;
  p.emit(*this,
         {k, p.sharded(in.v, Axis::Kind::kv_heads), p.replicated(in.cache_rows),
          p.state_columns(in.k_cache, page_width), p.state_columns(in.v_cache, page_width)},
         p.sharding(in.k));
}

void AppendKv::count_bytes(const Inputs<InputType>& in, const Workload& work, Inputs<int64_t>& bytes) const {
  bytes.k_cache = bytes.v_cache = in.k.elements(work.sizes) * size_of(in.k_cache.dtype);
}

std::string AppendKv::attributes() const { return Rope{head_size, magnitude}.attributes(); }

std::string AppendKv::label(const Inputs<InputType>& in) const { return in.q ? "rope_append" : name; }

}  // namespace infer_dist::op
