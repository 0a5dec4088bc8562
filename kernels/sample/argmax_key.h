#pragma once

#include <cstdint>
#include <cstring>

#include "core/base/host_device.h"

namespace infer_dist::kernels {

// Maps floats to unsigned integers that sort in the same order. A positive NaN sorts above infinity.
INFER_DIST_HOST_DEVICE_INLINE uint32_t ordered_bits(float value) {
  value += 0.0F;  // turns -0 into +0
  uint32_t bits = 0;
  memcpy(&bits, &value, sizeof bits);
  return bits ^ (static_cast<uint32_t>(static_cast<int32_t>(bits) >> 31) | 0x80000000);
}

INFER_DIST_HOST_DEVICE_INLINE float from_ordered_bits(uint32_t bits) {
  bits = (bits & 0x80000000) != 0 ? bits ^ 0x80000000 : ~bits;
  float value = 0;
  memcpy(&value, &bits, sizeof value);
  return value;
}

// A value and an id packed into one integer, so that an integer maximum is an argmax. Ties go to the lowest
// id. 0 is below every real key, and means "none".
using ArgmaxKey = unsigned long long;

INFER_DIST_HOST_DEVICE_INLINE ArgmaxKey argmax_key(float value, int32_t id) {
  return ArgmaxKey{ordered_bits(value)} << 32 | ~static_cast<uint32_t>(id);
}
INFER_DIST_HOST_DEVICE_INLINE int32_t id_of(ArgmaxKey entry) {
  return static_cast<int32_t>(~static_cast<uint32_t>(entry));
}
INFER_DIST_HOST_DEVICE_INLINE float value_of(ArgmaxKey entry) { return from_ordered_bits(entry >> 32); }

}  // namespace infer_dist::kernels
