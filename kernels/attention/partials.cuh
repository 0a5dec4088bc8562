#pragma once

#include "kernels/attention/work.h"
#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/ptx.cuh"

// The state of a softmax over some of a row's keys, and how the parts of a split tile are joined. On the GPU,
// scores are kept in units of log 2.

namespace infer_dist {

constexpr float log2_e = 1.44269504F;

// The sum of exp2(score - base) over the keys. Without keys, the base is minus infinity.
struct alignas(8) SoftmaxMass {
  float base = -INFINITY;
  float mass = 0;

  // What two weighted sums are multiplied by to be added. Every rounding is spelled out, so that a sum has
  // the same bits in whichever kernel it is taken, and adding no keys changes none.
  struct Factors {
    float kept;
    float added;

    __device__ float join(float sum, float more) const {
      return __fmaf_rn(more, added, __fmul_rn(sum, kept));
    }
  };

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

// Adding zero gives a zero one sign, however its sum was split.
__device__ inline float normalised(float sum, float inverse) { return __fmaf_rn(sum, inverse, 0); }

// Rows of partial results: weighted sums of V, not normalised, and their masses.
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

// Threads of a block, from its first on, that work on an item together and meet at one named barrier.
template <int Threads, int Barrier>
struct Team {
  static constexpr int threads = Threads;

  static __device__ void sync() { named_barrier_sync(Barrier, Threads); }

  static __device__ bool any(bool mine) {
    uint32_t found = 0;
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %1, 0; bar.red.or.pred p, %2, %3, p; selp.u32 %0, 1, 0, p; }"
                 : "=r"(found)
                 : "r"(static_cast<uint32_t>(mine)), "n"(Barrier), "n"(Threads)
                 : "memory");
    return found != 0;
  }
};

// Called by a whole team once it has stored its part of a split tile. The team that arrives last joins the
// parts, and calls finish(row, column, four sums, mass) for the tile's every fourth column.
template <typename Team, typename Finish>
__device__ void merge_when_last(const AttentionItem& item, const Partials& partials, int32_t* arrivals,
                                const Finish& finish) {
  Team::sync();
  bool last = false;
  if (threadIdx.x == 0) {
    // Publishes what the team wrote before the barrier, and sees what the other teams wrote before theirs.
    // The count wraps to zero at the last arrival.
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
        // A repeated last part counts for nothing. With a branch instead, the loads would wait for each
        // other.
        const SoftmaxMass::Factors factors =
            total.add({first + i < item.parts ? masses[i].x : -INFINITY, masses[i].y});
        sum = {{factors.join(sum[0], sums[i].x), factors.join(sum[1], sums[i].y),
                factors.join(sum[2], sums[i].z), factors.join(sum[3], sums[i].w)}};
      }
    }
    finish(row, column, sum, total);
  }
}

}  // namespace infer_dist
