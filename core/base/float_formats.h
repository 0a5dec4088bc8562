#pragma once

#include <cstdint>
#include <cstring>

#include "core/base/host_device.h"

// Conversions between float32 and the bits of the 16-bit and 8-bit float types. Narrowing rounds to nearest
// even.

namespace infer_dist {

INFER_DIST_HOST_DEVICE_INLINE uint32_t bits_of_float(float value) {
  uint32_t bits = 0;
  memcpy(&bits, &value, sizeof bits);
  return bits;
}

INFER_DIST_HOST_DEVICE_INLINE float float_of_bits(uint32_t bits) {
  float value = 0;
  memcpy(&value, &bits, sizeof value);
  return value;
}

INFER_DIST_HOST_DEVICE_INLINE float widen_bfloat16(uint16_t bits) {
  return float_of_bits(uint32_t{bits} << 16);
}

INFER_DIST_HOST_DEVICE_INLINE uint16_t narrow_bfloat16(float value) {
  const uint32_t bits = bits_of_float(value);
  if ((bits & 0x7fffffff) > 0x7f800000) return (bits >> 16) | 0x40;  // rounding could make a NaN infinite
  return (bits + 0x7fff + ((bits >> 16) & 1)) >> 16;
}

// Rounds a non-negative float32, given as bits, to a type with fewer exponent bits, and returns that type's
// bits. The value must not overflow the narrow type.
template <uint32_t FractionBits, uint32_t Bias>
INFER_DIST_HOST_DEVICE_INLINE uint32_t narrow_magnitude(uint32_t magnitude) {
  constexpr uint32_t dropped = 23 - FractionBits;
  if (magnitude < (128 - Bias) << 23) {
    // The result is subnormal. Floats just above `rounder` are as far apart as the narrow type's subnormals,
    // so adding `rounder` in float32 does the rounding.
    constexpr uint32_t rounder = (128 - Bias + dropped) << 23;
    return bits_of_float(float_of_bits(magnitude) + float_of_bits(rounder)) - rounder;
  }
  const uint32_t almost_half = (1U << (dropped - 1)) - 1;
  return (magnitude - ((127 - Bias) << 23) + almost_half + ((magnitude >> dropped) & 1)) >> dropped;
}

INFER_DIST_HOST_DEVICE_INLINE float widen_float16(uint16_t bits) {
  const uint32_t sign = (bits & 0x8000U) << 16;
  const uint32_t magnitude = bits & 0x7fffU;
  if (magnitude >= 0x7c00) return float_of_bits(sign | 0x7f800000 | (magnitude << 13));
  const float value = magnitude < 0x400 ? static_cast<float>(magnitude) * 0x1p-24F
                                        : float_of_bits((magnitude << 13) + (112U << 23));
  return float_of_bits(sign | bits_of_float(value));
}

INFER_DIST_HOST_DEVICE_INLINE uint16_t narrow_float16(float value) {
  const uint32_t bits = bits_of_float(value);
  const uint32_t sign = (bits >> 16) & 0x8000;
  const uint32_t magnitude = bits & 0x7fffffff;
  if (magnitude > 0x7f800000) return sign | 0x7e00;
  if (magnitude >= 0x477ff000) return sign | 0x7c00;  // from 65,520 up
  return sign | narrow_magnitude<10, 15>(magnitude);
}

// e4m3 has no infinity, and one NaN of each sign. Its other values are moved into float16's fields, whose
// exponent bias is larger by 8, and the factor 256 corrects for that.
INFER_DIST_HOST_DEVICE_INLINE float widen_float8_e4m3(uint8_t bits) {
  const uint32_t magnitude = bits & 0x7fU;
  return widen_float16((bits & 0x80U) << 8 | (magnitude == 0x7f ? 0x7e00 : magnitude << 7)) * 256;
}

INFER_DIST_HOST_DEVICE_INLINE float widen_float8_e5m2(uint8_t bits) { return widen_float16(bits << 8); }

// Saturates: a magnitude above `largest`, including infinity, becomes `largest`.
template <uint32_t FractionBits, uint32_t Bias>
INFER_DIST_HOST_DEVICE_INLINE uint8_t narrow_float8(float value, float largest) {
  const uint32_t bits = bits_of_float(value);
  const uint32_t sign = (bits >> 24) & 0x80;
  const uint32_t magnitude = bits & 0x7fffffff;
  if (magnitude > 0x7f800000) return sign | 0x7f;
  const uint32_t limit = bits_of_float(largest);
  return sign | narrow_magnitude<FractionBits, Bias>(magnitude < limit ? magnitude : limit);
}

INFER_DIST_HOST_DEVICE_INLINE uint8_t narrow_float8_e4m3(float value) {
  return narrow_float8<3, 7>(value, 448);
}
INFER_DIST_HOST_DEVICE_INLINE uint8_t narrow_float8_e5m2(float value) {
  return narrow_float8<2, 15>(value, 57344);
}

// The bits of |value|. As unsigned integers they sort like the magnitudes, with NaN above all numbers.
INFER_DIST_HOST_DEVICE_INLINE uint32_t magnitude_bits(float value) {
  return bits_of_float(value) & 0x7fffffff;
}

// The FP8 scale for a group of values, given the bits of their largest magnitude (amax). It maps them onto
// e4m3's range. If any value is not finite, neither is the scale. So an overflow still shows in a GEMM's
// result, although e4m3 itself saturates.
INFER_DIST_HOST_DEVICE_INLINE float float8_scale(uint32_t largest_bits) {
  constexpr float least = 0x1p-60F;  // so that the product of two scales is a normal number
  const float scale = float_of_bits(largest_bits) / 448;
  return scale < least ? least : scale;
}

}  // namespace infer_dist
