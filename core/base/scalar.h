#pragma once

#include <cstdint>
#include <cstring>

#include "core/base/dtype.h"
#include "core/base/float_formats.h"

// One element of any dtype but the 8-bit floats, on the host or on a GPU.

namespace infer_dist {

// A float of any size is held as a float32. An integer or a bool is held as an int64, and a uint64 as the
// int64 with the same bits. The Scalar does not know its dtype.
struct Scalar {
  int64_t integer = 0;

  static INFER_DIST_HOST_DEVICE_INLINE Scalar of_float(float value) { return {bits_of_float(value)}; }
  INFER_DIST_HOST_DEVICE_INLINE float real() const { return float_of_bits(static_cast<uint32_t>(integer)); }
  bool operator==(const Scalar&) const = default;
};

// A GPU has instructions for these conversions.
INFER_DIST_HOST_DEVICE_INLINE float widen_half(uint16_t bits, DType dtype) {
  if (dtype == DType::bfloat16) return widen_bfloat16(bits);
#ifdef __CUDA_ARCH__
  float value = 0;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
#else
  return widen_float16(bits);
#endif
}

INFER_DIST_HOST_DEVICE_INLINE uint16_t narrow_half(float value, DType dtype) {
#ifdef __CUDA_ARCH__
  uint16_t bits = 0;
  if (dtype == DType::bfloat16) {
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  } else {
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  }
  return bits;
#else
  return dtype == DType::bfloat16 ? narrow_bfloat16(value) : narrow_float16(value);
#endif
}

// Rounds to a float dtype, or to bool, and back.
INFER_DIST_HOST_DEVICE_INLINE float round_float(float value, DType dtype) {
  if (dtype == DType::boolean) return value != 0 ? 1 : 0;
  return dtype == DType::float32 ? value : widen_half(narrow_half(value, dtype), dtype);
}

// Wraps around to the range of an integer dtype.
INFER_DIST_HOST_DEVICE_INLINE int64_t wrap_integer(int64_t value, DType dtype) {
  switch (dtype) {
    case DType::int8: return static_cast<int8_t>(value);
    case DType::int16: return static_cast<int16_t>(value);
    case DType::int32: return static_cast<int32_t>(value);
    case DType::uint8: return static_cast<uint8_t>(value);
    case DType::uint16: return static_cast<uint16_t>(value);
    case DType::uint32: return static_cast<uint32_t>(value);
    case DType::boolean: return value != 0 ? 1 : 0;
    default: return value;
  }
}

// Floats become integers by truncation. NaN becomes 0, and a value outside int64's range the nearest end of
// it.
INFER_DIST_HOST_DEVICE_INLINE Scalar convert_scalar(Scalar value, DType from, DType to) {
  if (!is_float(from)) {
    if (!is_float(to)) return {wrap_integer(value.integer, to)};
    const float real = from == DType::uint64 ? static_cast<float>(static_cast<uint64_t>(value.integer))
                                             : static_cast<float>(value.integer);
    return Scalar::of_float(round_float(real, to));
  }
  const float real = value.real();
  if (is_float(to)) return Scalar::of_float(round_float(real, to));
  if (to == DType::boolean) return {real != 0 ? 1 : 0};
  if (to == DType::uint64 && real >= 0x1p63F)
    return {real >= 0x1p64F ? -1 : static_cast<int64_t>(static_cast<uint64_t>(real))};
  const int64_t whole = real >= 0x1p63F    ? INT64_MAX
                        : real >= -0x1p63F ? static_cast<int64_t>(real)
                        : real < 0         ? INT64_MIN
                                           : 0;
  return {wrap_integer(whole, to)};
}

// These two take the float dtypes, and bool as 0 or 1.
INFER_DIST_HOST_DEVICE_INLINE float load_float(const void* data, DType dtype, int64_t index) {
  if (dtype == DType::float32) return static_cast<const float*>(data)[index];
  if (dtype == DType::boolean) return static_cast<const uint8_t*>(data)[index] != 0 ? 1 : 0;
  return widen_half(static_cast<const uint16_t*>(data)[index], dtype);
}

INFER_DIST_HOST_DEVICE_INLINE void store_float(void* data, DType dtype, int64_t index, float value) {
  if (dtype == DType::float32) {
    static_cast<float*>(data)[index] = value;
  } else if (dtype == DType::boolean) {
    static_cast<uint8_t*>(data)[index] = value != 0 ? 1 : 0;
  } else {
    static_cast<uint16_t*>(data)[index] = narrow_half(value, dtype);
  }
}

INFER_DIST_HOST_DEVICE_INLINE Scalar load_scalar(const void* data, DType dtype, int64_t index) {
  if (is_float(dtype)) return Scalar::of_float(load_float(data, dtype, index));
  switch (size_of(dtype)) {
    case 1: return {wrap_integer(static_cast<const uint8_t*>(data)[index], dtype)};
    case 2: return {wrap_integer(static_cast<const uint16_t*>(data)[index], dtype)};
    case 4: return {wrap_integer(static_cast<const uint32_t*>(data)[index], dtype)};
    default: return {static_cast<const int64_t*>(data)[index]};
  }
}

INFER_DIST_HOST_DEVICE_INLINE void store_scalar(void* data, DType dtype, int64_t index, Scalar value) {
  if (is_float(dtype)) return store_float(data, dtype, index, value.real());
  switch (size_of(dtype)) {
    case 1: static_cast<uint8_t*>(data)[index] = static_cast<uint8_t>(value.integer); break;
    case 2: static_cast<uint16_t*>(data)[index] = static_cast<uint16_t>(value.integer); break;
    case 4: static_cast<uint32_t*>(data)[index] = static_cast<uint32_t>(value.integer); break;
    default: static_cast<int64_t*>(data)[index] = value.integer;
  }
}

}  // namespace infer_dist
