#pragma once

#include "kernels/attention/hopper/shape.cuh"
#include "kernels/float8/elements.cuh"

// With a cache in e4m3, what has been fetched is turned into float16.

namespace infer_dist {

// The first `rows` of a group's queries, in place. A lane takes the words that it has copied.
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

// Moves a block of K or V from the ring where it lands to the one that the groups read. A lane takes a row,
// so that neither its reads nor its writes share a bank.
template <typename Shape>
__device__ void widen_block(typename Shape::Landed from, typename Shape::Keys to) {
  static_assert(Shape::head_size == Shape::value_size);
  constexpr int in_flight = 4;
  constexpr int threads = widening_warps * warp_size;
#pragma unroll 1
  for (int row = threadIdx.x % threads; row < Shape::block_keys; row += threads) {
#pragma unroll 1
    for (int first = 0; first < Shape::head_size / 16; first += in_flight) {
      // Within a slab, the swizzle lets an exclusive or go from one word to another.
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

}  // namespace infer_dist
