#pragma once

#include "kernels/attention/tuned/arguments.cuh"
#include "kernels/cuda/reduce.cuh"

// The running softmax of a warp's 16 query rows, on scores as the tensor cores leave them: in tiles of 8
// keys, of which a lane holds keys 2 * (lane % 4) and the next, for row lane / 4 and the one 8 below, its
// "halves". What is computed for a row depends on no other row.

namespace infer_dist {

class WarpSoftmax {
 public:
  // Rows past the tile's end repeat its last.
  __device__ WarpSoftmax(const TunedArguments& arguments, const AttentionItem& item, int32_t kv_length,
                         int first_row) {
    const ScoreModifiers& modifiers = arguments.modifiers;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int row = min(first_row + row_of(half), item.rows - 1);
      position_[half] = query_position(arguments.mask, item, kv_length, row);
      visible_[half] = visible_keys(arguments.mask, item, kv_length, position_[half]);
      if (modifiers.slopes != nullptr) {
        slope_[half] = modifiers.slopes[item.sequence * modifiers.sequence_stride +
                                        item.head_of(row) * modifiers.head_stride];
      }
    }
    unmasked_ = {__shfl_sync(all_lanes, visible_[1].begin, warp_size - 1),
                 modifiers.any ? 0 : __shfl_sync(all_lanes, visible_[0].end, 0)};
  }

  static __device__ int row_of(int half) { return static_cast<int>(threadIdx.x % warp_size / 4) + 8 * half; }
  static __device__ int first_column() { return static_cast<int>(threadIdx.x % 4 * 2); }

  // No row sees a key from here on.
  __device__ int32_t seen_end() const { return __shfl_sync(all_lanes, visible_[1].end, warp_size - 1); }

  // Turns the scores of the keys from `first_key` on into weights.
  template <int Tiles>
  __device__ void weigh(float (&scores)[Tiles][4], int32_t first_key, const TunedArguments& arguments) {
    // One branch, which most blocks skip.
    if (__builtin_expect(first_key < unmasked_.begin || first_key + Tiles * 8 > unmasked_.end, 0)) {
      const int32_t key = first_key + first_column();
      if (arguments.modifiers.any) modify(scores, key, arguments.modifiers);
      if (first_key < unmasked_.begin) {
        update(scores, [&](float score, int half, int offset) {
          return offset < visible_[half].begin - key ? -INFINITY : score;
        });
      }
      update(scores, [&](float score, int half, int offset) {
        return offset >= visible_[half].end - key ? -INFINITY : score;
      });
    }
    exponentiate(scores, arguments.exponent_scale);
  }

  // Brings the weighted sums of earlier keys to the base of the latest weights.
  template <int Tiles>
  __device__ void rescale(float (&sums)[Tiles][4]) const {
    if (!__any_sync(all_lanes, rescale_factors_[0] != 1 || rescale_factors_[1] != 1)) return;
    update(sums, [&](float sum, int half, int) { return sum * rescale_factors_[half]; });
  }

  // Gives a row's mass, and starts it afresh.
  __device__ SoftmaxMass take(int half) {
    const SoftmaxMass total{state_[half].base, warp_reduce<4>(state_[half].mass, Sum())};
    state_[half] = {};
    return total;
  }

 private:
  // A row's base follows its largest score only when that is this many powers of 2 ahead, which saves most
  // rescaling. Weights then stay within float16's range, and lose no precision.
  static constexpr float base_slack = 8;

  // Replaces each element by function(element, its half, its column less the lane's first).
  template <int Tiles, typename Function>
  static __device__ void update(float (&tiles)[Tiles][4], const Function& function) {
#pragma unroll
    for (int tile = 0; tile < Tiles; ++tile) {
#pragma unroll
      for (int i = 0; i < 4; ++i) tiles[tile][i] = function(tiles[tile][i], i / 2, tile * 8 + i % 2);
    }
  }

  template <int Tiles>
  __device__ void modify(float (&scores)[Tiles][4], int32_t key, const ScoreModifiers& modifiers) const {
    if (modifiers.cap > 0) {
      // The hardware's tanh has 11 bits, too few for a cap of 50.
      update(scores, [&](float score, int, int) {
        return __fmaf_rn(-2 * modifiers.cap, fast_inverse(fast_exp2(score * modifiers.cap_power) + 1),
                         modifiers.cap);
      });
    }
    if (modifiers.slopes == nullptr) return;
    const float scale = modifiers.cap > 0 ? 1 : modifiers.scale;
    update(scores, [&](float score, int half, int offset) {
      const float distance = static_cast<float>(key - position_[half]) + static_cast<float>(offset);
      return __fmaf_rn(-slope_[half], fabsf(distance), __fmul_rn(score, scale));
    });
  }

  template <int Tiles>
  __device__ void exponentiate(float (&scores)[Tiles][4], float scale) {
    float base[2];
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      float top[2] = {scores[0][2 * half], scores[0][2 * half + 1]};  // two chains hide each other's latency
#pragma unroll
      for (int i = 2; i < 2 * Tiles; ++i) top[i % 2] = fmaxf(top[i % 2], scores[i / 2][2 * half + i % 2]);
      const float largest = __fmul_rn(warp_reduce<4>(fmaxf(top[0], top[1]), Maximum()), scale);
      SoftmaxMass& state = state_[half];
      const bool moves = largest > state.base + base_slack;
      rescale_factors_[half] = moves ? fast_exp2(state.base - largest) : 1;
      state = {moves ? largest : state.base, __fmul_rn(state.mass, rescale_factors_[half])};
      base[half] = state.base == -INFINITY ? 0 : state.base;
    }
    update(scores, [&](float score, int half, int) {
      const float weight = fast_exp2(__fmaf_rn(score, scale, -base[half]));
      state_[half].mass += weight;
      return weight;
    });
  }

  int32_t position_[2];
  KeyRange visible_[2];
  KeyRange unmasked_;  // the keys that all 16 rows see, and whose scores stay as they are
  float slope_[2] = {0, 0};
  SoftmaxMass state_[2];  // the mass is of this lane's keys only
  float rescale_factors_[2] = {1, 1};
};

// The weights of 16 keys, as the first operand of the product with V.
template <typename T>
__device__ void pack_weights(uint32_t (&packed)[4], const float (&first)[4], const float (&second)[4]) {
  packed[0] = pack_pair<T>(first[0], first[1]);
  packed[1] = pack_pair<T>(first[2], first[3]);
  packed[2] = pack_pair<T>(second[0], second[1]);
  packed[3] = pack_pair<T>(second[2], second[3]);
}

}  // namespace infer_dist
