#pragma once

#include "core/ir/op_rules.h"

namespace infer_dist::op {

// Rotary position embedding. With `pairs` frequencies, elements i and i + pairs of each head are rotated by
// the float32 product of the token's position and frequency i. Elements from 2 * pairs on pass through
// unchanged.
struct Rope {
  static constexpr auto name = "rope";
  int32_t head_size = 0;
  float magnitude = 1;  // a factor on the rotated elements

  template <typename T>
  struct Inputs {
    T x;            // [T, heads * head_size]
    T positions;    // [T, 1]
    T frequencies;  // [1, pairs] in float32
    // Optional, for LongRoPE: a second set of frequencies, and a [T, 1] flag from BeginStep that says which
    // tokens use that set.
    T long_frequencies;
    T long_context;
  };
  template <typename T>
  using Outputs = OneOutput<T>;

  Outputs<OutputType> infer(const Inputs<InputType>& in) const;
  void partition(Partitioner& p, const Inputs<ValueId>& in) const;
  std::string attributes() const;

  bool operator==(const Rope&) const = default;
};

// Writes the step's keys and values to the paged KV cache. If q is given, RoPE is fused in: q is rotated into
// the output q, and k is rotated before it is cached.
struct AppendKv {
  static constexpr auto name = "append_kv";
  int32_t head_size = 0;
  int32_t page_size = 0;
  float magnitude = 1;  // as in Rope

  template <typename T>
  struct Inputs {
    T k;           // [T, kv_heads * head_size]
    T v;           // like k
    T cache_rows;  // from MapPages
    T k_cache;     // [pages, kv_heads * page_size * head_size], in k's dtype or FP8 (saturating)
    T v_cache;     // like k_cache
    // Optional: the inputs of Rope.
    T q;
    T positions;
    T frequencies;
    T long_frequencies;
    T long_context;
  };
  template <typename T>
  struct Outputs {
    T k_cache;  // in place
    T v_cache;  // in place
    T q;        // rotated; only if q is given
  };

  Outputs<OutputType> infer(const Inputs<InputType>& in) const;
  void partition(Partitioner& p, const Inputs<ValueId>& in) const;
  void count_bytes(const Inputs<InputType>& in, const Workload& work, Inputs<int64_t>& bytes) const;
  std::string attributes() const;
  std::string label(const Inputs<InputType>& in) const;
};

}  // namespace infer_dist::op
