#pragma once

#include <cmath>
#include <cstdint>

#include "core/base/host_device.h"

// Counter-based noise for Gumbel-max sampling, which takes the argmax of logit / temperature + noise over the
// tokens that the filters keep. The noise is a function of seed, position and token id, so a draw does not
// depend on the batch, the sharding or the thread.

namespace infer_dist::kernels {

// An upper bound on the noise. A token that trails the best score by more than this cannot win.
constexpr float largest_gumbel_noise = 23;
// A lower bound on the noise, and so on the winning score, since the likeliest token's scaled logit is 0.
constexpr float least_gumbel_noise = -3;

// SplitMix64's output function.
INFER_DIST_HOST_DEVICE_INLINE uint64_t mix_bits(uint64_t bits) {
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9ULL;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebULL;
  return bits ^ (bits >> 31);
}

// The key for one draw. `position` is that of the token whose logits are sampled.
INFER_DIST_HOST_DEVICE_INLINE uint64_t draw_key(uint64_t seed, int32_t position) {
  return mix_bits(mix_bits(seed) + 0x9e3779b97f4a7c15ULL * (static_cast<uint64_t>(position) + 1));
}

INFER_DIST_HOST_DEVICE_INLINE uint32_t noise_bits(uint64_t key, int32_t token) {
  return static_cast<uint32_t>(mix_bits(key + 0x9e3779b97f4a7c15ULL * static_cast<uint64_t>(token)) >> 32);
}

// Uniform in (0, 1). gumbel_noise maps values near 0 to the largest noise, so the draws that win come from
// the end of the interval where float32 is most precise. Capping the value below 1 keeps the noise finite.
INFER_DIST_HOST_DEVICE_INLINE float uniform_noise(uint32_t bits) {
  return fminf((static_cast<float>(bits) + 0.5F) * 0x1p-32F, 1 - 0x1p-24F);
}

INFER_DIST_HOST_DEVICE_INLINE float gumbel_noise(uint64_t key, int32_t token) {
  return -logf(-log1pf(-uniform_noise(noise_bits(key, token))));
}

}  // namespace infer_dist::kernels
