#pragma once

#include "kernels/attention/hopper/shape.cuh"
#include "kernels/attention/tuned/warp_softmax.cuh"

namespace infer_dist::kernels {

// A warp's output accumulators (the weighted sums of V for its 16 rows), and the ways to store them.
template <typename T, typename Shape>
struct WarpOutput {
  static constexpr int tiles = Shape::value_size / 8;

  float sums[tiles][4];
  SoftmaxMass totals[2];
  uint16_t* destination;  // the output address of the warp's row lane % 16; null past the tile's end

  __device__ void find_destination(const TunedArguments& arguments, const AttentionItem& item,
                                   int first_row) {
    const int row = first_row + static_cast<int>(threadIdx.x % 16);
    auto* place = arguments.out.row<uint16_t>(item, row);
    destination = row < item.rows ? place : nullptr;
  }

  __device__ void clear_sums() {
#pragma unroll
    for (int i = 0; i < tiles * 4; ++i) sums[i / 4][i % 4] = 0;
  }

  // Under AttentionOrder::segments, the sums of finished segments are spilled to global memory. Each thread
  // has slots of its own, so no synchronisation is needed.
  static __device__ float4* spill_slots(const TunedArguments& arguments) {
    return reinterpret_cast<float4*>(arguments.segment_sums) + blockIdx.x * tiles * ConsumerTeam::threads +
           threadIdx.x;
  }

  __device__ void spill(const TunedArguments& arguments) const {
    float4* places = spill_slots(arguments);
#pragma unroll
    for (int tile = 0; tile < tiles; ++tile) {
      places[tile * ConsumerTeam::threads] = {sums[tile][0], sums[tile][1], sums[tile][2], sums[tile][3]};
    }
  }

  // Merges the spilled sums with those of the segment just finished, with the same arithmetic as
  // merge_when_last.
  __device__ void merge_spilled(const TunedArguments& arguments, const SoftmaxMass (&masses)[2]) {
    const SoftmaxMass::Factors factors[2] = {totals[0].add(masses[0]), totals[1].add(masses[1])};
    const float4* places = spill_slots(arguments);
#pragma unroll
    for (int tile = 0; tile < tiles; ++tile) {
      const float4 spilled = load_bypassing_l1(places + tile * ConsumerTeam::threads);
      const float earlier[4] = {spilled.x, spilled.y, spilled.z, spilled.w};
#pragma unroll
      for (int i = 0; i < 4; ++i) sums[tile][i] = factors[i / 2].join(earlier[i], sums[tile][i]);
    }
  }

  // Stores the unnormalised sums of one part of a split tile.
  __device__ void store_partial(const TunedArguments& arguments, const AttentionItem& item,
                                int first_row) const {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int row = first_row + WarpSoftmax::row_of(half);
      if (row >= item.rows) continue;
      float* pairs = arguments.partials.row(item.partial_of(row)) + WarpSoftmax::first_column();
#pragma unroll
      for (int tile = 0; tile < tiles; ++tile) {
        if (tile * 8 < arguments.value_size) {
          store_floats<2>(pairs + tile * 8, {{sums[tile][2 * half], sums[tile][2 * half + 1]}});
        }
      }
      if (WarpSoftmax::first_column() == 0) arguments.partials.masses[item.partial_of(row)] = totals[half];
    }
  }

  // Normalises and stores the output. It passes through `staging`, so that global memory is written in whole
  // lines.
  __device__ void store_output(const TunedArguments& arguments, const AttentionItem& item, int first_row,
                               typename Shape::Queries staging) const {
    const int lane = threadIdx.x % warp_size;
    const int first_staged = first_row % warpgroup_rows;
    const float inverse[2] = {totals[0].inverse(), totals[1].inverse()};
#pragma unroll
    for (int tile = 0; tile < tiles; tile += 2) {
      uint32_t matrices[4];
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const float* pair = &sums[tile + i / 2][i % 2 * 2];
        matrices[i] = arguments.pack_output<T>(normalised(pair[0], inverse[i % 2]),
                                               normalised(pair[1], inverse[i % 2]));
      }
      stmatrix_x4(staging.word(first_staged + lane % 16, tile + lane / 16), matrices);
    }
    __syncwarp();
#pragma unroll
    for (int first = 0; first < 16; first += 4) {
      const int row = first + lane / 8;
      uint4* words = shuffle_pointer(reinterpret_cast<uint4*>(destination), row);
#pragma unroll
      for (int slab = 0; slab < tiles / 8; ++slab) {
        const int index = slab * 8 + lane % 8;
        const uint4 word = load_shared_word(staging.word(first_staged + row, index));
        if (words != nullptr && index * 8 < arguments.value_size) store_global(words + index, word);
      }
    }
    if (arguments.lse.data == nullptr || WarpSoftmax::first_column() != 0) return;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int row = first_row + WarpSoftmax::row_of(half);
      if (row < item.rows) arguments.store_lse(item, row, totals[half]);
    }
  }
};

}  // namespace infer_dist::kernels
