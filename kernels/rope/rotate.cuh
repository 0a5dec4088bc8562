#pragma once

#include <cuda_runtime.h>

namespace infer_dist::kernels {

// The cosine and sine of a RoPE angle, to about 5e-7. The hardware's functions are that accurate only within
// [-pi, pi], so whole revolutions are subtracted first, with 2 pi split into a high and a low part.
__device__ inline float2 rope_cos_sin(int32_t position, float frequency) {
  const float angle = __fmul_rn(static_cast<float>(position), frequency);
  const float revolutions = rintf(angle * 0.159154943F);
  const float rest = fmaf(revolutions, 1.74845553e-7F, fmaf(revolutions, -6.28318548F, angle));
  return {__cosf(rest), __sinf(rest)};
}

// Rotates one pair of a head's elements. The FMAs are explicit, so that every kernel that fuses RoPE rounds
// alike.
__device__ inline void rotate_pair(float& first, float& second, float2 cos_sin) {
  const float low = first;
  first = fmaf(low, cos_sin.x, -__fmul_rn(second, cos_sin.y));
  second = fmaf(second, cos_sin.x, __fmul_rn(low, cos_sin.y));
}

}  // namespace infer_dist::kernels
