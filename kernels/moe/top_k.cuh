#pragma once

#include "core/ops/moe.h"
#include "kernels/cuda/ptx.cuh"
#include "kernels/cuda/reduce.cuh"

// The MoE router's top-k and softmax, computed by one warp for one token.

namespace infer_dist::kernels {

static_assert(op::Route::max_top_k <= warp_size);

struct ExpertChoice {
  int32_t expert = 0;
  float weight = 0;
};

// Lane l holds the logits of experts l, l + 32 and so on, `Each` of them. Every pass picks the best one left.
template <int Each>
__device__ ExpertChoice top_k_among(const op::Route& route, const float* logits, int32_t places) {
  const auto lane = static_cast<int32_t>(threadIdx.x % warp_size);
  constexpr uint32_t sign = 1U << 31;
  float own[Each];
  uint32_t ranks[Each];  // the logits as integers that sort alike; 0 for an expert already chosen
#pragma unroll
  for (int i = 0; i < Each; ++i)
    own[i] = load_bypassing_l1(logits + min(i * warp_size + lane, route.experts - 1));
#pragma unroll
  for (int i = 0; i < Each; ++i) {
    const uint32_t bits = __float_as_uint(own[i] + 0.F);  // adding zero turns -0 into +0, so that they tie
    ranks[i] = i * warp_size + lane < route.experts ? max(bits >= sign ? ~bits : bits | sign, 1U) : 0;
  }

  ExpertChoice choice;
  float logit = 0;
  for (int32_t place = 0; place < places; ++place) {
    uint32_t best = 0;
    int32_t expert = 0;
#pragma unroll
    for (int i = 0; i < Each; ++i) {
      if (ranks[i] > best) expert = i * warp_size + lane;
      best = max(best, ranks[i]);
    }
    const uint32_t top = __reduce_max_sync(all_lanes, best);
    const int32_t winner = __reduce_min_sync(all_lanes, best == top ? expert : INT32_MAX);
#pragma unroll
    for (int i = 0; i < Each; ++i) ranks[i] = i * warp_size + lane == winner ? 0 : ranks[i];
    if (place != lane) continue;
    choice.expert = winner;
    logit = __uint_as_float(top >= sign ? top - sign : ~top);
  }
  if (places < route.top_k) return choice;

  const float largest = __shfl_sync(all_lanes, logit, 0);
  const float mass = lane < route.top_k ? expf(logit - largest) : 0;
  float total = route.renormalize ? mass : 0;
#pragma unroll
  for (int i = 0; i < Each; ++i) {
    if (!route.renormalize && i * warp_size + lane < route.experts) total += expf(own[i] - largest);
  }
  choice.weight = mass / warp_reduce(total, Sum());
  return choice;
}

// Lane i returns the token's choice number i, for i below `places`. Ties go to the lower expert. The routing
// weights are computed only if `places` is route.top_k.
__device__ inline ExpertChoice top_k_experts(const op::Route& route, const float* logits, int32_t places) {
  return route.experts <= 4 * warp_size
             ? top_k_among<4>(route, logits, places)
             : top_k_among<op::Route::max_experts / warp_size>(route, logits, places);
}

}  // namespace infer_dist::kernels
