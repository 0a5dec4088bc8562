#pragma once

#include "kernels/cuda/ptx.cuh"
#include "kernels/cuda/reduce.cuh"
#include "kernels/gemm/fused/gemm.h"

// A GEMV's prologue: the RMSNorm of its single row. Every thread block computes the whole norm into shared
// memory, while its first weights are being loaded. For more rows, a separate norm kernel is faster.

namespace infer_dist::kernels {

constexpr int word_elements = 8;

template <typename T>
__device__ Floats<word_elements> widen_word(const uint4& word) {
  Packed<T, word_elements> elements;
  memcpy(static_cast<void*>(&elements), &word, sizeof word);
  return load_floats<word_elements>(elements.values);
}

// The block's first `Threads` threads compute the norm. Each keeps `InFlight` 16-byte loads of x in flight.
template <typename T, int Threads, int InFlight>
class RowNorm {
 public:
  static constexpr int barrier = 1;

  // Loads only the norm's weight, so it may run before the PDL wait.
  __device__ RowNorm(const NormPrologue& norm, int32_t width)
      : norm_(norm), width_(norm.weight != nullptr ? width : 0) {
#pragma unroll
    for (int i = 0; i < InFlight; ++i) first_gains_[i] = word_at(norm.weight, first() + i * step, width_);
    for (int32_t column = first() + InFlight * step; column < width_; column += step)
      prefetch_l2(static_cast<const T*>(norm.weight) + column);
  }

  // Writes the normalised row to `normed`. The threads need a barrier before they read each other's part of
  // it. `warp_squares` is shared memory, with a float for each warp. Every block of a GEMV computes the same
  // row, so only one passes `stores_results`, which also writes NormPrologue's optional outputs.
  __device__ void apply(const T* x, T* normed, float* warp_squares, bool stores_results) const {
    const int32_t width = width_;
    float squares = 0;
    for (int32_t column = first(); column < width; column += InFlight * step) {
      uint4 words[InFlight][2];
#pragma unroll
      for (int i = 0; i < InFlight; ++i) {
        words[i][0] = word_at(x, column + i * step, width);
        words[i][1] = word_at(norm_.addend, column + i * step, norm_.addend != nullptr ? width : 0);
      }
#pragma unroll
      for (int i = 0; i < InFlight; ++i) {
        Floats<word_elements> values = widen_word<T>(words[i][0]);
        const Floats<word_elements> more = widen_word<T>(words[i][1]);
#pragma unroll
        for (int j = 0; j < word_elements; ++j) {
          values[j] = rounded<T>(values[j] + more[j]);  // rounded like the stored residual
          squares += values[j] * values[j];
        }
        if (column + i * step >= width) break;
        store_floats(normed + column + i * step, values);
        if (stores_results && norm_.sum != nullptr)
          store_floats(static_cast<T*>(norm_.sum) + column + i * step, values);
      }
    }
    squares = warp_reduce(squares, Sum());
    if (threadIdx.x % warp_size == 0) warp_squares[threadIdx.x / warp_size] = squares;
    named_barrier_sync(barrier, Threads);

    float total = 0;
#pragma unroll
    for (int warp = 0; warp < Threads / warp_size; ++warp) total += warp_squares[warp];
    const float scale = rsqrtf(total / static_cast<float>(width) + norm_.epsilon);
    const auto normalise = [&](int32_t column, const uint4& gain_word) {
      Floats<word_elements> values = load_floats<word_elements>(normed + column);
      const Floats<word_elements> gains = widen_word<T>(gain_word);
#pragma unroll
      for (int j = 0; j < word_elements; ++j) values[j] = values[j] * scale * gains[j];
      store_floats(normed + column, values);
      if (stores_results && norm_.normed != nullptr)
        store_floats(static_cast<T*>(norm_.normed) + column, values);
    };
#pragma unroll
    for (int i = 0; i < InFlight; ++i) {
      if (first() + i * step < width) normalise(first() + i * step, first_gains_[i]);
    }
#pragma unroll 2
    for (int32_t column = first() + InFlight * step; column < width; column += step) {
      normalise(column, word_at(norm_.weight, column, width));
    }
  }

 private:
  static constexpr int32_t step = Threads * word_elements;

  static __device__ int32_t first() { return static_cast<int32_t>(threadIdx.x) * word_elements; }

  static __device__ uint4 word_at(const void* row, int32_t column, int32_t end) {
    return column < end ? *reinterpret_cast<const uint4*>(static_cast<const T*>(row) + column) : uint4{};
  }

  const NormPrologue& norm_;
  int32_t width_;
  uint4 first_gains_[InFlight];
};

// The configuration that the Hopper GEMV uses. Under --reproducible the separate norm kernel uses it too, so
// that a row is summed in the same order for any M.
constexpr int gemv_norm_threads = 128;
template <typename T>
using GemvRowNorm = RowNorm<T, gemv_norm_threads, 8>;

}  // namespace infer_dist::kernels
