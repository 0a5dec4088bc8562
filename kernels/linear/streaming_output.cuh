#pragma once

#include "kernels/cuda/elements.cuh"
#include "kernels/elementwise/activate.cuh"

// What a streaming linear layer does with its sums. It computes outputs in pairs that lie `span` apart, so
// that one thread has both a gate and its factor, or both elements that a rotation mixes.

namespace infer_dist {

template <typename T>
struct StreamingOutput {
  enum class Kind { plain, float32, activated, gated, rotary_append };

  Kind kind = Kind::plain;
  int32_t outputs = 0;
  int32_t span = 8;
  const void* bias = nullptr;  // optional; float32 for that kind
  Rows<T> y;                   // the rotated queries for rotary_append
  Rows<float> float32_y;
  op::Activation::Function function{};

  // Of rotary_append, whose outputs are the heads of Q, K and V, with `span` half a head.
  int32_t query_heads = 0;
  int32_t kv_heads = 0;
  int32_t page_size = 0;
  const int32_t* positions = nullptr;
  const float* frequencies = nullptr;
  const int32_t* cache_rows = nullptr;
  Rows<T> k_cache;
  Rows<T> v_cache;

  int32_t pairs() const { return static_cast<int32_t>(ceil_div(outputs, 2 * span) * span); }
  // The second is `span` further. Either may lie past the end.
  __device__ int32_t first_of(int32_t pair) const { return pair / span * span + pair; }

  // What `store` needs from memory, to be asked for early.
  struct Lookups {
    int32_t position = 0;
    int32_t cache_row = 0;
    float frequency = 0;
  };

  __device__ Lookups look_up(int32_t row, int32_t pair) const {
    if (kind != Kind::rotary_append) return {};
    return {positions[row], cache_rows[row], frequencies[pair % span]};
  }

  __device__ void store(int32_t row, int32_t pair, float2 sums, const Lookups& lookups) const {
    const int32_t first = first_of(pair);
    const int32_t second = first + span;
    if (first >= outputs) return;
    if (kind == Kind::float32) {
      float32_y[row][first] = biased<float>(sums.x, first);
      if (second < outputs) float32_y[row][second] = biased<float>(sums.y, second);
      return;
    }
    // Rounded as they are on their way to a kernel of their own.
    float2 values{rounded<T>(biased<T>(sums.x, first)),
                  second < outputs ? rounded<T>(biased<T>(sums.y, second)) : 0};
    if (kind == Kind::gated) {
      y[row][first] = static_cast<T>(activate(function, values.x) * values.y);
      return;
    }
    if (kind == Kind::activated) values = {activate(function, values.x), activate(function, values.y)};
    T* destination = y[row] + first;
    if (kind == Kind::rotary_append) {
      const int32_t head = pair / span;
      if (head < query_heads + kv_heads) values = rotated(values, lookups);
      if (head >= query_heads) {
        if (lookups.cache_row < 0) return;  // padding
        destination = cached_head(head - query_heads, lookups.cache_row) + pair % span;
      }
    }
    destination[0] = static_cast<T>(values.x);
    if (second < outputs) destination[span] = static_cast<T>(values.y);
  }

 private:
  template <typename Bias>
  __device__ float biased(float sum, int32_t output) const {
    return bias == nullptr ? sum : sum + static_cast<float>(static_cast<const Bias*>(bias)[output]);
  }

  static __device__ float2 rotated(float2 values, const Lookups& lookups) {
    float sine = 0;
    float cosine = 0;
    sincosf(static_cast<float>(lookups.position) * lookups.frequency, &sine, &cosine);
    return {values.x * cosine - values.y * sine, values.y * cosine + values.x * sine};
  }

  // Those of V are numbered after those of K.
  __device__ T* cached_head(int32_t head, int32_t cache_row) const {
    T* page = head < kv_heads ? k_cache[cache_row / page_size] : v_cache[cache_row / page_size];
    return page + (head % kv_heads * page_size + cache_row % page_size) * 2 * span;
  }
};

}  // namespace infer_dist
