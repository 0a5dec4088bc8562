#pragma once

#include "kernels/attention/work.h"
#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/ptx.cuh"

// The online softmax's state, and the merge of split-KV partial results. GPU kernels keep scores multiplied
// by log2(e), so that they can use exp2.

namespace infer_dist::kernels {

constexpr float log2_e = 1.44269504F;

// A mask is often the lowest finite float, and a row that has nothing else must get equal weights. So a
// finite score must not overflow to minus infinity, which would mean that the row sees no key.
__device__ inline float in_log2_units(float score) {
  return __fmul_rn(score < -1e38F && score > -INFINITY ? -1e38F : score, log2_e);
}

// A row's softmax state over some keys: FlashAttention's m and l. `base` is the maximum score or near it, and
// `mass` is the sum of exp2(score - base). With no keys, `base` is minus infinity.
struct alignas(8) SoftmaxMass {
  float base = -INFINITY;
  float mass = 0;

  // The factors that bring two weighted sums of V to a common base. Every rounding is explicit, so a merge
  // gives the same bits in any kernel, and merging with an empty part changes nothing.
  struct Factors {
    float kept;
    float added;

    __device__ float join(float sum, float more) const {
      return __fmaf_rn(more, added, __fmul_rn(sum, kept));
    }
  };

  // Merges `other` into this state, and returns the factors for the matching sums.
  __device__ Factors add(const SoftmaxMass& other) {
    const float joint = fmaxf(base, other.base);
    const float finite = joint == -INFINITY ? 0 : joint;
    const Factors factors{fast_exp2(base - finite), fast_exp2(other.base - finite)};
    base = joint;
    mass = factors.join(mass, other.mass);
    return factors;
  }

  __device__ float inverse() const { return mass == 0 ? 0 : __frcp_rn(mass); }
  __device__ float natural_lse() const { return __fmul_rn(__fadd_rn(base, log2f(mass)), 0.693147181F); }
};

// sum * inverse. Adding 0 turns -0 into +0, so that the sign of a zero does not depend on how the keys were
// split.
__device__ inline float normalised(float sum, float inverse) { return __fmaf_rn(sum, inverse, 0); }

// The workspace for split-KV. Each row holds an unnormalised weighted sum of V, and its softmax state.
struct Partials {
  float* sums;  // [rows, width]
  SoftmaxMass* masses;
  int32_t width;  // a multiple of 4

  static constexpr int64_t bytes(int64_t rows, int32_t width) {
    return round_up(rows * (width * int64_t{sizeof(float)} + int64_t{sizeof(SoftmaxMass)}), 256);
  }
  static Partials in(void* workspace, int64_t rows, int32_t width) {
    auto* sums = static_cast<float*>(workspace);
    return {sums, reinterpret_cast<SoftmaxMass*>(sums + rows * width), width};
  }

  __device__ float* row(int32_t index) const { return sums + int64_t{index} * width; }
};

// The first `Threads` threads of a block, which work on an item together and synchronise on one named
// barrier.
template <int Threads, int Barrier>
struct Team {
  static constexpr int threads = Threads;

  static __device__ void sync() { named_barrier_sync(Barrier, Threads); }

  // A barrier that also returns whether any thread passed true.
  static __device__ bool any(bool mine) {
    uint32_t found = 0;
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %1, 0; bar.red.or.pred p, %2, %3, p; selp.u32 %0, 1, 0, p; }"
                 : "=r"(found)
                 : "r"(static_cast<uint32_t>(mine)), "n"(Barrier), "n"(Threads)
                 : "memory");
    return found != 0;
  }
};

// The whole team calls this after storing its part of a split tile. The team that arrives last merges all
// parts in the order of their keys, so the result does not depend on which team that is. It calls finish(row,
// column, sums, state) for every four columns of the tile.
template <typename Team, typename Finish>
__device__ void merge_when_last(const AttentionItem& item, const Partials& partials, int32_t* arrivals,
                                const Finish& finish) {
  Team::sync();
  bool last = false;
  if (threadIdx.x == 0) {
    // Releases this team's partial results and acquires those of the other teams. The last arrival wraps the
    // counter to zero, ready for the next launch.
    uint32_t before = 0;
    asm volatile("atom.acq_rel.gpu.global.inc.u32 %0, [%1], %2;"
                 : "=r"(before)
                 : "l"(arrivals + item.counter), "r"(item.parts - 1)
                 : "memory");
    last = static_cast<int32_t>(before) == item.parts - 1;
  }
  if (!Team::any(last)) return;

  constexpr int in_flight = 9;
  const int32_t vectors = partials.width / 4;
  for (int32_t element = threadIdx.x; element < item.rows * vectors; element += Team::threads) {
    const int32_t row = element / vectors;
    const int32_t column = element % vectors * 4;
    SoftmaxMass total;
    Floats<4> sum{};
    for (int32_t first = 0; first < item.parts; first += in_flight) {
      float2 masses[in_flight];
      float4 sums[in_flight];
#pragma unroll
      for (int i = 0; i < in_flight; ++i) {
        const int32_t index = item.first_partial + min(first + i, item.parts - 1) * item.rows + row;
        masses[i] = load_bypassing_l1(reinterpret_cast<const float2*>(partials.masses + index));
        sums[i] = load_bypassing_l1(reinterpret_cast<const float4*>(partials.row(index) + column));
      }
#pragma unroll
      for (int i = 0; i < in_flight; ++i) {
        // Past the end, the last part was loaded again and gets no weight. A branch would serialise the
        // loads.
        const SoftmaxMass::Factors factors =
            total.add({first + i < item.parts ? masses[i].x : -INFINITY, masses[i].y});
        sum = {{factors.join(sum[0], sums[i].x), factors.join(sum[1], sums[i].y),
                factors.join(sum[2], sums[i].z), factors.join(sum[3], sums[i].w)}};
      }
    }
    finish(row, column, sum, total);
  }
}

}  // namespace infer_dist::kernels
