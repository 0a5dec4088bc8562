#pragma once

#include "kernels/cuda/elements.cuh"
#include "kernels/elementwise/activate.cuh"
#include "kernels/float8/elements.cuh"
#include "kernels/gemm/fused/gemm.h"
#include "kernels/rope/rotate.cuh"

namespace infer_dist::kernels {

// The bias of an output column. Zero if there is no bias, or past N.
template <typename T>
__device__ float bias_of(const Epilogue& epilogue, int32_t column) {
  if (epilogue.bias == nullptr || column >= epilogue.outputs) return 0;
  return epilogue.kind == Epilogue::Kind::float32
             ? static_cast<const float*>(epilogue.bias)[column]
             : static_cast<float>(static_cast<const T*>(epilogue.bias)[column]);
}

// A token's position and KV cache row, which the rope_append epilogue needs.
struct TokenPlace {
  int32_t position = 0;
  int32_t cache_row = 0;
};

__device__ inline TokenPlace place_of(const Epilogue& epilogue, int32_t row) {
  if (epilogue.kind != Epilogue::Kind::rope_append) return {};
  return {epilogue.positions[row], epilogue.cache_rows[row]};
}

// Applies the epilogue to `Count` neighbouring pairs of columns (see Epilogue), in any row. It serves every
// kind but Kind::float32.
template <typename T, int Count>
class EpiloguePairs {
 public:
  __device__ EpiloguePairs(const Epilogue& epilogue, int32_t pair)
      : epilogue_(epilogue), head_(pair / epilogue.span), first_(head_ * epilogue.span + pair) {
    if (epilogue.kind == Kind::rope_append)
      frequencies_ = load_floats<Count>(epilogue.frequencies + (pair - head_ * epilogue.span));
  }

  __device__ int32_t first() const { return first_; }

  // `low` and `high` are the pairs' first and second columns. They must already include the bias, and be
  // rounded to T as an unfused GEMM's output would be.
  __device__ void store(int32_t row, TokenPlace place, Floats<Count> low, Floats<Count> high) const {
    if (first_ >= epilogue_.outputs) return;
    T* destination = epilogue_.y.row<T>(row) + first_;
    if (epilogue_.kind == Kind::gated) {
      activate_all(low);
#pragma unroll
      for (int i = 0; i < Count; ++i) low[i] *= high[i];
      store_floats(destination, low);
      return;
    }
    if (epilogue_.kind == Kind::activated) {
      activate_all(low);
      activate_all(high);
    } else if (epilogue_.kind == Kind::rope_append) {
      if (head_ < epilogue_.query_heads + epilogue_.kv_heads) {
#pragma unroll
        for (int i = 0; i < Count; ++i)
          rotate_pair(low[i], high[i], rope_cos_sin(place.position, frequencies_[i]));
      }
      if (head_ >= epilogue_.query_heads) {
        if (place.cache_row >= 0) append(place.cache_row, low, high);  // or else it is padding
        return;
      }
    }
    store_floats(destination, low);
    if (first_ + epilogue_.span < epilogue_.outputs) store_floats(destination + epilogue_.span, high);
  }

 private:
  using Kind = Epilogue::Kind;

  __device__ void activate_all(Floats<Count>& values) const {
    using Function = ActivationFunction;
    // Each function gets a loop without branches, in which the elements' instructions can overlap.
    const auto apply = [&](Function function) {
#pragma unroll
      for (int i = 0; i < Count; ++i) values[i] = activate(function, values[i]);
    };
    if (epilogue_.function == Function::silu) return apply(Function::silu);
    if (epilogue_.function == Function::gelu) return apply(Function::gelu);
    epilogue_.function == Function::gelu_tanh ? apply(Function::gelu_tanh) : apply(Function::relu);
  }

  __device__ void append(int32_t cache_row, const Floats<Count>& low, const Floats<Count>& high) const {
    const int32_t head_size = 2 * epilogue_.span;
    const bool is_key = head_ < epilogue_.query_heads + epilogue_.kv_heads;
    const int32_t kv_head = head_ - epilogue_.query_heads - (is_key ? 0 : epilogue_.kv_heads);
    const int32_t page = cache_row / epilogue_.page_size;
    const int32_t slot = cache_row - page * epilogue_.page_size;
    const GemmMatrix& cache = is_key ? epilogue_.k_cache : epilogue_.v_cache;
    const int64_t offset =
        page * cache.stride + (kv_head * epilogue_.page_size + slot - head_) * head_size + first_;
    store_cached<T>(cache.data, offset, epilogue_.float8_cache, low);
    store_cached<T>(cache.data, offset + epilogue_.span, epilogue_.float8_cache, high);
  }

  const Epilogue& epilogue_;
  int32_t head_;
  int32_t first_;
  Floats<Count> frequencies_{};
};

}  // namespace infer_dist::kernels
