#pragma once

#include <cuda_fp8.h>

#include "core/base/float_formats.h"
#include "kernels/cuda/elements.cuh"

// Conversions to and from FP8 e4m3, in registers.

namespace infer_dist::kernels {

// Rounds to e4m3 and stores. Values out of range saturate.
template <int Count>
__device__ void store_float8(uint8_t* destination, const Floats<Count>& values) {
  if constexpr (Count == 1) {
    *destination = __nv_cvt_float_to_fp8(values[0], __NV_SATFINITE, __NV_E4M3);
  } else {
    Packed<__nv_fp8x2_storage_t, Count / 2> pairs;
#pragma unroll
    for (int i = 0; i < Count; i += 2)
      pairs.values[i / 2] = __nv_cvt_float2_to_fp8x2({values[i], values[i + 1]}, __NV_SATFINITE, __NV_E4M3);
    *reinterpret_cast<decltype(pairs)*>(destination) = pairs;
  }
}

// Stores keys or values at `offset` elements into a KV cache of T or of e4m3. For e4m3 they are rounded to T
// first, as they would be on their way through an unfused kernel.
template <typename T, int Count>
__device__ void store_cached(void* cache, int64_t offset, bool is_float8, Floats<Count> values) {
  if (!is_float8) return store_floats(static_cast<T*>(cache) + offset, values);
#pragma unroll
  for (int i = 0; i < Count; ++i) values[i] = rounded<T>(values[i]);
  store_float8(static_cast<uint8_t*>(cache) + offset, values);
}

// The absolute maximum of the elements, as magnitude_bits.
template <typename T, int Count>
__device__ uint32_t largest_bits_of(const Packed<T, Count>& elements) {
  uint32_t words[sizeof elements / sizeof(uint32_t)];
  memcpy(words, &elements, sizeof elements);
  uint32_t largest = 0;
  if constexpr (sizeof(T) == sizeof(float)) {
#pragma unroll
    for (const uint32_t word : words) largest = max(largest, word & 0x7fffffff);
    return largest;
  } else {
#pragma unroll
    for (const uint32_t word : words) largest = __vmaxu2(largest, word & 0x7fff7fff);
    const auto bits = static_cast<uint16_t>(max(largest & 0xffff, largest >> 16));
    T element;
    memcpy(static_cast<void*>(&element), &bits, sizeof bits);
    return magnitude_bits(static_cast<float>(element));
  }
}

// Quantises to e4m3 with the scale that float8_scale gives for an absolute maximum.
class Float8Divisor {
 public:
  __device__ explicit Float8Divisor(uint32_t largest_bits)
      : scale_(float8_scale(largest_bits)), inverse_(1 / scale_) {}

  __device__ float scale() const { return scale_; }

  // Stores elements / scale. Quotients of 16-bit values often fall on a rounding tie, so multiplying by the
  // reciprocal is not exact enough. One correction by the remainder gives the correctly rounded quotient.
  template <typename T, int Count>
  __device__ void store(uint8_t* destination, const Packed<T, Count>& elements) const {
    Floats<Count> quotients;
#pragma unroll
    for (int i = 0; i < Count; ++i) {
      const auto value = static_cast<float>(elements.values[i]);
      const float near = __fmul_rn(value, inverse_);
      quotients[i] = __fmaf_rn(-__fmaf_rn(near, scale_, -value), inverse_, near);
    }
    store_float8(destination, quotients);
  }

 private:
  float scale_;
  float inverse_;
};

// Moves the e4m3 values in bytes 1 and 3 into two float16s. The exponent biases differ, so each result is its
// value divided by 256.
__device__ inline uint32_t odd_bytes_as_float16(uint32_t bytes) {
  return (bytes & 0x80008000) | (bytes >> 1 & 0x3f803f80);
}

// Converts four e4m3 values to float16: bytes 0 and 1 to x, bytes 2 and 3 to y. Before Hopper, NaN becomes
// 480.
__device__ inline uint2 widen_float8(uint32_t bytes) {
  uint2 pairs;
#if __CUDA_ARCH__ >= 900
  asm("{ .reg .b16 low, high; mov.b32 {low, high}, %2; cvt.rn.f16x2.e4m3x2 %0, low; "
      "cvt.rn.f16x2.e4m3x2 %1, high; }"
      : "=r"(pairs.x), "=r"(pairs.y)
      : "r"(bytes));
#else
  constexpr uint32_t twice_256 = 0x5c005c00;
  asm("mul.f16x2 %0, %2, %4; mul.f16x2 %1, %3, %4;"
      : "=&r"(pairs.x), "=r"(pairs.y)
      : "r"(odd_bytes_as_float16(__byte_perm(bytes, 0, 0x1100))),
        "r"(odd_bytes_as_float16(__byte_perm(bytes, 0, 0x3322))), "r"(twice_256));
#endif
  return pairs;
}

}  // namespace infer_dist::kernels
