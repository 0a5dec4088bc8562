#pragma once

#include "kernels/attention/hopper/shape.cuh"
#include "kernels/float8/elements.cuh"

// With a cache in e4m3, the fetching warps turn what they have fetched into float16.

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

// Moves blocks of K or V from the ring where they land to the one that the groups read. It stays as far
// behind the copies as the first has room for.
template <typename Shape>
class BlockWidener {
 public:
  using Landed = typename Shape::Landed;
  using Wide = typename Shape::Keys;
  static_assert(Shape::head_size == Shape::value_size);

  __device__ BlockWidener(uint32_t landed_stages, SharedRing landed, uint32_t wide_stages, SharedRing wide)
      : landed_stages_(landed_stages), wide_stages_(wide_stages), landed_(landed), wide_(wide) {}

  // After each block's copies have been started.
  __device__ void follow() {
    if (++pending_ == Shape::landing_stages) widen_next();
  }

  __device__ void finish() {
    static_assert(Shape::landing_stages <= 2);
    if (pending_ > 0) widen_next();
  }

 private:
  // A lane takes a row, so that neither its reads nor its writes share a bank.
  __device__ void widen_next() {
    constexpr int in_flight = 4;
    const Landed from{landed_stages_ + landed_.stage() * Landed::bytes};
    const Wide to{wide_stages_ + wide_.stage() * Wide::bytes};
    landed_.await_full();
    wide_.await_empty();
#pragma unroll 1
    for (int row = threadIdx.x % warp_size; row < Shape::block_keys; row += warp_size) {
#pragma unroll
      for (int first = 0; first < Shape::head_size / 16; first += in_flight) {
        uint4 words[in_flight];
#pragma unroll
        for (int i = 0; i < in_flight; ++i) words[i] = load_shared_word(from.word(row, first + i));
#pragma unroll
        for (int i = 0; i < 2 * in_flight; ++i) {
          const uint2 low = widen_float8(i % 2 == 0 ? words[i / 2].x : words[i / 2].z);
          const uint2 high = widen_float8(i % 2 == 0 ? words[i / 2].y : words[i / 2].w);
          store_shared(to.word(row, 2 * first + i), {low.x, low.y, high.x, high.y});
        }
      }
    }
    publish_shared();
    __syncwarp();
    if (elect_lane()) {
      wide_.full().arrive();
      landed_.empty().arrive();
    }
    landed_.advance();
    wide_.advance();
    --pending_;
  }

  uint32_t landed_stages_;
  uint32_t wide_stages_;
  SharedRing landed_;
  SharedRing wide_;
  int pending_ = 0;
};

}  // namespace infer_dist
