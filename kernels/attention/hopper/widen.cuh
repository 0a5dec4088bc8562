#pragma once

#include "kernels/attention/hopper/shape.cuh"
#include "kernels/float8/elements.cuh"

// For an FP8 cache: converts Q, K and V to float16 in shared memory.

namespace infer_dist::kernels {

// Converts the first `rows` rows of a warpgroup's Q from bfloat16, in place. Each lane converts the words
// that it copied itself, so no barrier is needed.
template <typename Queries>
__device__ void convert_queries(Queries queries, int rows) {
  const int lane = threadIdx.x % warp_size;
  constexpr int in_flight = 4;
  constexpr int passes = in_flight / Queries::slabs;
#pragma unroll 1
  for (int first = 0; first < rows; first += 4 * passes) {
    const auto place = [&](int i) {
      return queries.word(first + i % passes * 4 + lane / 8, i / passes * 8 + lane % 8);
    };
    uint4 words[in_flight];
#pragma unroll
    for (int i = 0; i < in_flight; ++i) words[i] = load_shared_word(place(i));
#pragma unroll
    for (int i = 0; i < in_flight; ++i) {
      store_shared(place(i), {as_float16_pair(words[i].x), as_float16_pair(words[i].y),
                              as_float16_pair(words[i].z), as_float16_pair(words[i].w)});
    }
  }
}

// Converts a block of K or V from its landing stage into a stage of the consumers' ring. Each lane takes a
// whole row, so that neither its reads nor its writes have bank conflicts.
template <typename Shape>
__device__ void widen_block(typename Shape::Landed from, typename Shape::Keys to) {
  static_assert(Shape::head_size == Shape::value_size);
  constexpr int in_flight = 4;
  constexpr int threads = widening_warps * warp_size;
#pragma unroll 1
  for (int row = threadIdx.x % threads; row < Shape::block_keys; row += threads) {
#pragma unroll 1
    for (int first = 0; first < Shape::head_size / 16; first += in_flight) {
      // Within a slab, the addresses of a row's swizzled words differ only by an XOR.
      const uint32_t source = from.word(row, first);
      const uint32_t destination = to.word(row, 2 * first);
      uint4 words[in_flight];
#pragma unroll
      for (int i = 0; i < in_flight; ++i) words[i] = load_shared_word(source ^ i * 16);
#pragma unroll
      for (int i = 0; i < 2 * in_flight; ++i) {
        const uint2 low = widen_float8(i % 2 == 0 ? words[i / 2].x : words[i / 2].z);
        const uint2 high = widen_float8(i % 2 == 0 ? words[i / 2].y : words[i / 2].w);
        store_shared(destination ^ i * 16, {low.x, low.y, high.x, high.y});
      }
    }
  }
}

}  // namespace infer_dist::kernels
