#pragma once

#include "kernels/attention/tuned/arguments.cuh"
#include "kernels/cuda/reduce.cuh"

// The online softmax for a warp's 16 query rows. It works on scores in the tensor cores' accumulator layout:
// in each fragment of 8 keys, a lane holds keys 2 * (lane % 4) and the next, for row lane / 4 and the row
// 8 below it. `half` selects one of those two rows. A row's results never depend on another row.

namespace infer_dist::kernels {

class WarpSoftmax {
 public:
  // `first_row` is the warp's first row in the tile. Rows past the tile's end repeat its last row.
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

  // The end of the keys that any of the warp's rows sees.
  __device__ int32_t seen_end() const { return __shfl_sync(all_lanes, visible_[1].end, warp_size - 1); }

  // Call it before `weigh`. It leaves the scores in log2 units, so that even a huge maximum is subtracted
  // exactly.
  template <int Tiles>
  __device__ void add_bias(float (&scores)[Tiles][4], int32_t first_key, const ScoreBias& bias,
                           const AttentionItem& item, int first_row) const {
    const int32_t key = first_key + first_column();
    const auto add = [&]<typename Element>(Element, const auto& widen) {
      const Element* rows[2];
      for (int half = 0; half < 2; ++half)
        rows[half] = bias.rows.row<Element>(item, min(first_row + row_of(half), item.rows - 1)) + key;
      update(scores, [&](float score, int half, int offset) {
        // Only the load is conditional, so it needs no branch, and all loads can be in flight together.
        const float term = widen(offset < visible_[half].end - key ? rows[half][offset] : Element{});
        return __fmaf_rn(score, bias.scale, in_log2_units(term));
      });
    };
    if (bias.dtype == DType::float32) {
      add(float{}, [](float term) { return term; });
    } else if (bias.dtype == DType::float16) {
      add(uint16_t{}, [](uint16_t bits) { return __half2float(__ushort_as_half(bits)); });
    } else {
      add(uint16_t{}, [](uint16_t bits) { return __uint_as_float(uint32_t{bits} << 16); });
    }
  }

  // Turns the scores for the keys from `first_key` on into unnormalised softmax weights, in place.
  template <int Tiles>
  __device__ void weigh(float (&scores)[Tiles][4], int32_t first_key, const TunedArguments& arguments) {
    // Only blocks at the mask's edges, or with score modifiers, take this branch.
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

  // Rescales the output accumulators to the base that the last `weigh` used.
  template <int Tiles>
  __device__ void rescale(float (&sums)[Tiles][4]) const {
    if (!__any_sync(all_lanes, rescale_factors_[0] != 1 || rescale_factors_[1] != 1)) return;
    update(sums, [&](float sum, int half, int) { return sum * rescale_factors_[half]; });
  }

  // Returns a row's softmax state, and resets it.
  __device__ SoftmaxMass take(int half) {
    const SoftmaxMass total{state_[half].base, warp_reduce<4>(state_[half].mass, Sum())};
    state_[half] = {};
    return total;
  }

 private:
  // Lazy rescaling: a row's base is raised only when its maximum exceeds it by this much, in log2 units, so
  // most blocks need no rescaling. Weights stay below 2^8, well within float16's range, and lose no
  // precision.
  static constexpr float base_slack = 8;

  // Replaces each element with function(element, half, column relative to the lane's first).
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
      // tanh is computed from exp2. The hardware's tanh has only 11 bits, too few for a cap of 50.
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
      // Two independent chains hide each other's latency.
      float top[2] = {scores[0][2 * half], scores[0][2 * half + 1]};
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
  KeyRange unmasked_;  // the keys that all 16 rows see; empty with score modifiers
  float slope_[2] = {0, 0};
  SoftmaxMass state_[2];  // `mass` covers only this lane's keys until `take`
  float rescale_factors_[2] = {1, 1};
};

// Converts the weights of 16 keys from two accumulator fragments to the A operand of the P V product.
template <typename T>
__device__ void pack_weights(uint32_t (&packed)[4], const float (&first)[4], const float (&second)[4]) {
  packed[0] = pack_pair<T>(first[0], first[1]);
  packed[1] = pack_pair<T>(first[2], first[3]);
  packed[2] = pack_pair<T>(second[0], second[1]);
  packed[3] = pack_pair<T>(second[2], second[3]);
}

}  // namespace infer_dist::kernels
