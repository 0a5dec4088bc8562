#pragma once

#include "kernels/cuda/elements.cuh"
#include "kernels/elementwise/activate.cuh"
#include "kernels/float8/elements.cuh"
#include "kernels/linear/fused/layer.h"
#include "kernels/rotary/turn.cuh"

namespace infer_dist {

// Zero past the end.
template <typename T>
__device__ float bias_of(const LinearOutput& output, int32_t column) {
  if (output.bias == nullptr || column >= output.outputs) return 0;
  return output.kind == LinearOutput::Kind::float32
             ? static_cast<const float*>(output.bias)[column]
             : static_cast<float>(static_cast<const T*>(output.bias)[column]);
}

// What rotary_append needs of a row.
struct RowPlace {
  int32_t position = 0;
  int32_t cache_row = 0;
};

__device__ inline RowPlace place_of(const LinearOutput& output, int32_t row) {
  if (output.kind != LinearOutput::Kind::rotary_append) return {};
  return {output.positions[row], output.cache_rows[row]};
}

// Finishes `Count` neighbouring pairs, in any row, for the kinds with 16-bit results.
template <typename T, int Count>
class OutputPairs {
 public:
  __device__ OutputPairs(const LinearOutput& output, int32_t pair)
      : output_(output), head_(pair / output.span), first_(head_ * output.span + pair) {
    if (output.kind == Kind::rotary_append)
      frequencies_ = load_floats<Count>(output.frequencies + (pair - head_ * output.span));
  }

  __device__ int32_t first() const { return first_; }

  // The values have their bias, and are rounded as they would be on their way to a kernel of their own.
  __device__ void store(int32_t row, RowPlace place, Floats<Count> low, Floats<Count> high) const {
    if (first_ >= output_.outputs) return;
    T* destination = output_.y.row<T>(row) + first_;
    if (output_.kind == Kind::gated) {
      activate_all(low);
#pragma unroll
      for (int i = 0; i < Count; ++i) low[i] *= high[i];
      store_floats(destination, low);
      return;
    }
    if (output_.kind == Kind::activated) {
      activate_all(low);
      activate_all(high);
    } else if (output_.kind == Kind::rotary_append) {
      if (head_ < output_.query_heads + output_.kv_heads) {
#pragma unroll
        for (int i = 0; i < Count; ++i)
          rotate_pair(low[i], high[i], rotary_turn(place.position, frequencies_[i]));
      }
      if (head_ >= output_.query_heads) {
        if (place.cache_row >= 0) append(place.cache_row, low, high);  // or else it is padding
        return;
      }
    }
    store_floats(destination, low);
    if (first_ + output_.span < output_.outputs) store_floats(destination + output_.span, high);
  }

 private:
  using Kind = LinearOutput::Kind;

  __device__ void activate_all(Floats<Count>& values) const {
    using Function = op::Activation::Function;
    // The usual function gets a loop without branches.
    if (output_.function == Function::silu) {
#pragma unroll
      for (int i = 0; i < Count; ++i) values[i] = activate(Function::silu, values[i]);
    } else {
#pragma unroll
      for (int i = 0; i < Count; ++i) values[i] = activate(output_.function, values[i]);
    }
  }

  __device__ void append(int32_t cache_row, const Floats<Count>& low, const Floats<Count>& high) const {
    const int32_t head_size = 2 * output_.span;
    const bool is_key = head_ < output_.query_heads + output_.kv_heads;
    const int32_t kv_head = head_ - output_.query_heads - (is_key ? 0 : output_.kv_heads);
    const int32_t page = cache_row / output_.page_size;
    const int32_t slot = cache_row - page * output_.page_size;
    const LinearMatrix& cache = is_key ? output_.k_cache : output_.v_cache;
    const int64_t offset =
        page * cache.stride + (kv_head * output_.page_size + slot - head_) * head_size + first_;
    store_cached<T>(cache.data, offset, output_.float8_cache, low);
    store_cached<T>(cache.data, offset + output_.span, output_.float8_cache, high);
  }

  const LinearOutput& output_;
  int32_t head_;
  int32_t first_;
  Floats<Count> frequencies_{};
};

}  // namespace infer_dist
