#pragma once

#include "kernels/cuda/ptx.cuh"
#include "kernels/cuda/reduce.cuh"

// The RMS norm of a single row before a streaming linear layer. Every block takes it for itself, into shared
// memory, while its first weights are on their way. For more rows, a kernel of its own is faster.

namespace infer_dist {

constexpr int streaming_warps = 8;
constexpr int streaming_threads = streaming_warps * warp_size;
constexpr int word_elements = 8;

template <typename T>
struct StreamingNorm {
  const T* addend = nullptr;  // with `sum`, optional
  T* sum = nullptr;
  const T* weight = nullptr;
  float epsilon = 0;

  __device__ void warm(int32_t width) const {
    constexpr int line = 64;
    for (int32_t column = threadIdx.x * line; column < width; column += streaming_threads * line)
      prefetch(weight + column);
  }

  __device__ void apply(const T* x, int32_t width, T* normed) const {
    __shared__ float warp_squares[streaming_warps];
    constexpr int in_flight = 2;
    constexpr int32_t step = streaming_threads * word_elements;
    const int32_t first = threadIdx.x * word_elements;

    float squares = 0;
    uint4 first_gains[in_flight];
#pragma unroll
    for (int i = 0; i < in_flight; ++i) first_gains[i] = word_at(weight, first + i * step, width);
    for (int32_t column = first; column < width; column += in_flight * step) {
      uint4 words[in_flight][2];
#pragma unroll
      for (int i = 0; i < in_flight; ++i) {
        words[i][0] = word_at(x, column + i * step, width);
        words[i][1] = word_at(addend, column + i * step, addend != nullptr ? width : 0);
      }
#pragma unroll
      for (int i = 0; i < in_flight; ++i) {
        Floats<word_elements> values = widen(words[i][0]);
        const Floats<word_elements> more = widen(words[i][1]);
#pragma unroll
        for (int j = 0; j < word_elements; ++j) {
          values[j] = rounded<T>(values[j] + more[j]);  // as later layers will see the residual
          squares += values[j] * values[j];
        }
        if (column + i * step >= width) break;
        store_floats(normed + column + i * step, values);
        if (blockIdx.x == 0 && sum != nullptr) store_floats(sum + column + i * step, values);
      }
    }
    squares = reduce_lanes(squares, Sum());
    if (threadIdx.x % warp_size == 0) warp_squares[threadIdx.x / warp_size] = squares;
    __syncthreads();

    float total = 0;
    for (const float of_warp : warp_squares) total += of_warp;
    const float scale = rsqrtf(total / static_cast<float>(width) + epsilon);
    const auto normalise = [&](int32_t column, const uint4& gain_word) {
      Floats<word_elements> values = load_floats<word_elements>(normed + column);
      const Floats<word_elements> gains = widen(gain_word);
#pragma unroll
      for (int j = 0; j < word_elements; ++j) values[j] = values[j] * scale * gains[j];
      store_floats(normed + column, values);
    };
#pragma unroll
    for (int i = 0; i < in_flight; ++i) {
      if (first + i * step < width) normalise(first + i * step, first_gains[i]);
    }
#pragma unroll 2
    for (int32_t column = first + in_flight * step; column < width; column += step) {
      normalise(column, word_at(weight, column, width));
    }
    __syncthreads();
  }

 private:
  static __device__ uint4 word_at(const T* row, int32_t column, int32_t end) {
    return column < end ? *reinterpret_cast<const uint4*>(row + column) : uint4{};
  }

  static __device__ Floats<word_elements> widen(const uint4& word) {
    Packed<T, word_elements> elements;
    memcpy(static_cast<void*>(&elements), &word, sizeof word);
    return load_floats<word_elements>(elements.values);
  }
};

}  // namespace infer_dist
