#pragma once

#include <cstdint>

#include "core/base/host_device.h"

namespace infer_dist::kernels {

struct PhiloxWords {
  uint32_t x;
  uint32_t y;
  uint32_t z;
  uint32_t w;
};

// Philox4x32-10, of Salmon, Moraes, Dror and Shaw: 128 random bits for each counter and key.
INFER_DIST_HOST_DEVICE_INLINE PhiloxWords philox(PhiloxWords counter, uint32_t key_low, uint32_t key_high) {
  for (int round = 0; round < 10; ++round) {
    const uint64_t first = uint64_t{0xd2511f53} * counter.x;
    const uint64_t second = uint64_t{0xcd9e8d57} * counter.z;
    counter = {static_cast<uint32_t>(second >> 32) ^ counter.y ^ key_low, static_cast<uint32_t>(second),
               static_cast<uint32_t>(first >> 32) ^ counter.w ^ key_high, static_cast<uint32_t>(first)};
    key_low += 0x9e3779b9;
    key_high += 0xbb67ae85;
  }
  return counter;
}

}  // namespace infer_dist::kernels
