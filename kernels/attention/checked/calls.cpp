#include "kernels/attention/checked/calls.h"

#include <algorithm>
#include <cmath>

#include "core/base/error.h"
#include "kernels/attention/checked/argument.h"

namespace infer_dist::kernels {
namespace {

// The checks that `run` and `append` share. `limits` collects what the tensors allow of a plan.
struct CallChecks {
  const AttentionSpec& spec;
  const AttentionPlatform& platform;
  TensorLimits limits;

  TensorArgument tensor(const char* name, TensorView& view, int axes = 4) {
    return {name, view, axes, platform, limits};
  }

  // Checks the tensor that defines the call's batch and token axes: q for `run`, and k for `append`.
  TensorArgument query_rows(const char* name, TensorView& view) {
    return tensor(name, view).required().holds(0, Need::query_entries).holds(1, Need::query_tokens);
  }

  TensorArgument rows_like(const TensorView& first, const char* name, TensorView& view, int axes = 4) {
    return tensor(name, view, axes).has(0, first.shape[0], "batch entries").has(1, first.shape[1], "tokens");
  }

  TensorArgument result(const TensorView& q, const char* name, TensorView& view, int axes = 4) {
    return rows_like(q, name, view, axes)
        .has(2, spec.query_heads, "query heads")
        .written()
        .apart_from("q", q);
  }

  TensorArgument score_input(const TensorView& q, const char* name, TensorView& view) {
    return tensor(name, view)
        .has_or_repeats(0, q.shape[0], "batch entries")
        .has_or_repeats(1, q.shape[1], "tokens")
        .has_or_repeats(2, spec.query_heads, "query heads");
  }

  void by_sequence(const char* name, TensorView& view, int32_t heads, const char* unit) {
    tensor(name, view, 2)
        .of_type(DType::float32)
        .holds_or_repeats(0, Need::sequences)
        .has_or_repeats(1, heads, unit);
  }

  void scale(const char* name, AttentionScale& factor) {
    if (!std::isfinite(factor.value) || factor.value <= 0) {
      throw InputError("{} is {}, not a positive finite number", name, factor.value);
    }
    by_sequence(name, factor.tensor, spec.kv_heads, "KV heads");
  }

  TensorArgument cache_half(const char* name, TensorView& view, int32_t size) {
    TensorArgument half = tensor(name, view).required().of_type(spec.kv_dtype);
    half.has(2, spec.kv_heads, "KV heads").has(3, size, "elements in a head");
    if (spec.page_size > 0) return half.has(1, spec.page_size, "tokens in a page").holds(0, Need::pages);
    return half.holds(0, Need::cache_entries).holds(1, Need::cache_tokens);
  }

  // Checks the cache's scales, lengths and page table.
  void cache_rest(KvCache& cache) {
    scale("k_scale", cache.k_scale);
    scale("v_scale", cache.v_scale);
    if (tensor("lengths", cache.lengths, 1).of_type(DType::int32).holds(0, Need::sequences).given()) {
      limits.lower(Need::dropped_pages, 0, "lengths");
    }
    TensorView& table = cache.page_table;
    if (!tensor("page_table", table, 2).of_type(DType::int32).holds(0, Need::table_rows).given()) {
      limits.lower(Need::table_rows, 0, "page_table");
      return;
    }
    if (spec.page_size == 0) {
      throw InputError("page_table is given, but without a page_size the cache is contiguous");
    }
    limits.lower(Need::host_pages, 0, "page_table");
    limits.lower(Need::table_columns, table.shape[1], "page_table");
    if (table.shape[0] > 1 && table.strides[0] == 1 && table.strides[1] == 1) {
      limits.lower(Need::list_length, table.shape[0], "page_table");
    }
  }

  void score_options(AttentionTensors& tensors) {
    if (!std::isfinite(tensors.scale) || tensors.scale <= 0) {
      throw InputError("scale is {}, not a positive finite number", tensors.scale);
    }
    if (!std::isfinite(tensors.soft_cap) || tensors.soft_cap < 0) {
      throw InputError("soft_cap is {}, not a positive finite number", tensors.soft_cap);
    }
    by_sequence("alibi_slopes", tensors.alibi_slopes, spec.query_heads, "query heads");
    score_input(tensors.q, "bias", tensors.bias).of_float_type().holds_or_repeats(3, Need::keys);
    score_input(tensors.q, "custom_mask", tensors.custom_mask).of_type(DType::uint8).holds(3, Need::keys, 8);

    AttentionDropout& dropout = tensors.dropout;
    if (std::isnan(dropout.probability) || dropout.probability < 0 || dropout.probability >= 1) {
      throw InputError("dropout's probability is {}, not at least 0 and below 1", dropout.probability);
    }
    tensor("dropout's seed", dropout.device_seed, 1).of_type(DType::int64).has(0, 1, "elements");
    tensor("dropout's offset", dropout.device_offset, 1).of_type(DType::int64).has(0, 1, "elements");
  }

  // Checks the RoPE arguments, and returns whether any are given.
  bool rotary(AppendTensors& tensors) {
    const bool by_frequency = tensor("frequencies", tensors.frequencies, 1).of_type(DType::float32).given();
    const TensorView& cosines = tensors.cosines;
    const bool by_table = tensor("cosines", tensors.cosines, 2).of_float_type().holds(0, Need::keys).given();
    TensorArgument sines = tensor("sines", tensors.sines, 2).of_float_type();
    if (sines.given() != by_table) throw InputError("only one of cosines and sines is given");
    sines.of_type(cosines.dtype).has(0, cosines.shape[0], "positions").has(1, cosines.shape[1], "pairs");
    if (by_frequency && by_table)
      throw InputError("frequencies and cosines are both given, but only one can be");
    if (!by_frequency && !by_table) return false;

    const int64_t pairs = by_frequency ? tensors.frequencies.shape[0] : cosines.shape[1];
    if (pairs < 1 || pairs > spec.head_size / 2) {
      throw InputError("{} has {} pairs, not from 1 to {}", by_frequency ? "frequencies" : "cosines", pairs,
                       spec.head_size / 2);
    }
    return true;
  }
};

bool same_elements(const TensorView& a, const TensorView& b) {
  for (int axis = 0; axis < 4; ++axis) {
    if (a.shape[axis] > 1 && a.strides[axis] != b.strides[axis]) return false;
  }
  return a.data == b.data && a.dtype == b.dtype;
}

}  // namespace

TensorLimits check_call(const AttentionSpec& spec, const AttentionPlatform& platform,
                        AttentionTensors& tensors) {
  CallChecks checks{spec, platform};
  const TensorView& q = tensors.q;
  KvCache& cache = tensors.cache;
  checks.query_rows("q", tensors.q)
      .of_type(spec.query_dtype)
      .has(2, spec.query_heads, "query heads")
      .has(3, spec.head_size, "elements in a head");
  checks.cache_half("k", cache.k, spec.head_size);
  checks.cache_half("v", cache.v, spec.value_size);
  checks.cache_rest(cache);
  checks.scale("q_scale", tensors.q_scale);
  checks.scale("out_scale", tensors.out_scale);
  checks.score_options(tensors);

  checks.result(q, "out", tensors.out)
      .required()
      .of_float_type(true)
      .has(3, spec.value_size, "elements in a head")
      .apart_from("k", cache.k)
      .apart_from("v", cache.v);
  checks.result(q, "lse", tensors.lse, 3).of_type(DType::float32).apart_from("out", tensors.out);
  const std::pair<const char*, TensorView*> matrices[] = {{"scores", &tensors.scores},
                                                          {"probabilities", &tensors.probabilities},
                                                          {"random_values", &tensors.random_values}};
  for (const auto* matrix = matrices; matrix != std::end(matrices); ++matrix) {
    TensorArgument result = checks.result(q, matrix->first, *matrix->second);
    result.of_type(DType::float32)
        .holds(3, Need::keys)
        .apart_from("out", tensors.out)
        .apart_from("bias", tensors.bias);
    for (const auto* other = matrices; other != matrix; ++other)
      result.apart_from(other->first, *other->second);
  }
  return checks.limits;
}

TensorLimits check_call(const AttentionSpec& spec, const AttentionPlatform& platform,
                        AppendTensors& tensors) {
  CallChecks checks{spec, platform};
  const TensorView& k = tensors.k;
  KvCache& cache = tensors.cache;
  const auto heads = [&](TensorArgument rows, int32_t count, const char* unit, int32_t size) {
    return rows.required().of_float_type().has(2, count, unit).has(3, size, "elements in a head");
  };
  heads(checks.query_rows("k", tensors.k), spec.kv_heads, "KV heads", spec.head_size);
  heads(checks.rows_like(k, "v", tensors.v), spec.kv_heads, "KV heads", spec.value_size);
  checks.cache_half("k_cache", cache.k, spec.head_size).written().apart_from("k", k);
  checks.cache_half("v_cache", cache.v, spec.value_size)
      .written()
      .apart_from("v", tensors.v)
      .apart_from("k_cache", cache.k);
  checks.cache_rest(cache);
  checks.limits.lower(Need::surplus_queries, 0, "k");

  const bool rotates = checks.rotary(tensors);
  TensorArgument q = checks.rows_like(k, "q", tensors.q);
  TensorArgument rotated = checks.rows_like(k, "rotated_q", tensors.rotated_q);
  if (q.given() || rotated.given()) {
    heads(q, spec.query_heads, "query heads", spec.head_size);
    heads(rotated, spec.query_heads, "query heads", spec.head_size).written().apart_from("k", k);
    if (!same_elements(tensors.q, tensors.rotated_q)) rotated.apart_from("q", tensors.q);
    if (!rotates) throw InputError("q is given, but neither frequencies nor cosines to rotate it by");
  }
  return checks.limits;
}

void check_call(const AttentionPlatform& platform, MergeTensors& tensors) {
  TensorLimits unused;
  const auto tensor = [&](const char* name, TensorView& view, int axes) {
    return TensorArgument(name, view, axes, platform, unused);
  };
  tensor("parts", tensors.parts, 4).required().of_float_type();
  const int64_t* shape = tensors.parts.shape;
  if (std::ranges::max(tensors.parts.shape) > INT32_MAX || shape[1] * shape[2] > INT32_MAX) {
    throw InputError("parts is so large that its counts overflow int32");
  }
  const auto rows = [&](TensorArgument argument, int axis) {
    return argument.has(axis, shape[1], "tokens").has(axis + 1, shape[2], "heads");
  };
  const auto result = [&](TensorArgument argument) {
    return rows(argument, 0)
        .written()
        .apart_from("parts", tensors.parts)
        .apart_from("part_lse", tensors.part_lse);
  };
  rows(tensor("part_lse", tensors.part_lse, 3), 1)
      .required()
      .of_type(DType::float32)
      .has(0, shape[0], "parts");
  result(tensor("out", tensors.out, 3)).required().of_float_type().has(2, shape[3], "elements in a head");
  result(tensor("lse", tensors.lse, 2)).of_type(DType::float32).apart_from("out", tensors.out);
}

}  // namespace infer_dist::kernels
