#pragma once

#include "kernels/attention/tuned/swizzled_rows.cuh"
#include "kernels/cuda/hopper.cuh"
#include "kernels/cuda/wgmma.cuh"

// How a block of the Hopper kernel divides its threads and its shared memory. kernel.cuh has the overview.

namespace infer_dist::kernels {

// There are two consumer warpgroups and one of producers. With an FP8 cache a fourth widens it to float16,
// two of its warps for K and two for V.
constexpr int consumer_warpgroups = 2;
constexpr int warpgroup_rows = HopperKernel::decode_rows;
constexpr int warpgroup_warps = warpgroup_size / warp_size;
constexpr int widening_warps = warpgroup_warps / 2;

// The named barriers. ConsumerTeam has number 1. `pingpong_barrier` and `warpgroup_barrier` each take two
// numbers, since a consumer warpgroup adds its index to them.
using ConsumerTeam = Team<consumer_warpgroups * warpgroup_size, 1>;
constexpr int pingpong_barrier = 2;
constexpr int warpgroup_barrier = 4;

// What a consumer warpgroup needs to know of an item. Its Q producer prepares this ahead of time.
struct HopperTask {
  AttentionItem item;
  int32_t kv_length;
  int32_t first_row;  // this warpgroup's first row in the tile
  KeyRange blocks;    // the keys to read, with `begin` rounded down to a block
};

template <typename T, int HeadSize, int ValueSize, bool Biased = false>
struct HopperShape {
  static constexpr bool is_biased = Biased;
  static constexpr bool widens = widens_cache<T>;
  static constexpr int threads = (consumer_warpgroups + (widens ? 2 : 1)) * warpgroup_size;
  static constexpr int head_size = HeadSize;
  static constexpr int value_size = ValueSize;
  // A block's scores and weights and the output accumulators must all fit in the registers.
  static constexpr int block_keys = ValueSize > 128 ? 64 : 128;
  static constexpr int query_stages = HeadSize > 128 ? 1 : 2;
  static constexpr int key_stages = HeadSize == 64 ? 3 : 2;
  static constexpr int value_stages = widens || HeadSize == 192 ? key_stages : 3;
  // FP8 only: stages in which K, and V, arrive before they are widened.
  static constexpr int landing_stages = HeadSize > 64 ? 1 : 2;

  // A warpgroup's Q. The epilogue reuses its memory to stage the output.
  using Queries = SwizzledRows<warpgroup_rows, HeadSize>;
  using Keys = SwizzledRows<block_keys, HeadSize>;
  using Values = SwizzledRows<block_keys, ValueSize>;
  using Landed = CachedRows<T, block_keys, HeadSize>;
  static_assert(ValueSize <= HeadSize);

  // A launch with `long_decodes` allocates only the front of this struct. It leaves out the second
  // warpgroup's Q, and the V stages beyond the number of K stages, since more loads in flight would only
  // queue.
  struct Storage {
    std::byte query_barriers[consumer_warpgroups][query_stages * StageRing::stage_barrier_bytes];
    std::byte key_barriers[key_stages * StageRing::stage_barrier_bytes];
    std::byte value_barriers[value_stages * StageRing::stage_barrier_bytes];
    std::byte landing_barriers[2][landing_stages * StageRing::stage_barrier_bytes];
    HopperTask tasks[consumer_warpgroups][query_stages];
    alignas(1024) std::byte first_queries[query_stages][Queries::bytes];
    std::byte keys[key_stages][Keys::bytes];
    std::byte values[value_stages][Values::bytes];
    std::byte second_queries[query_stages][Queries::bytes];

    __device__ StageRing query_ring(int warpgroup) {
      return {shared_address(query_barriers[warpgroup]), query_stages};
    }
    __device__ StageRing key_ring() { return {shared_address(key_barriers), key_stages}; }
    __device__ StageRing value_ring(bool long_decodes) {
      return {shared_address(value_barriers), long_decodes ? key_stages : value_stages};
    }
    // The landing stages come after this struct in shared memory.
    __device__ StageRing landing_ring(bool of_values) {
      return {shared_address(landing_barriers[of_values]), landing_stages};
    }
    __device__ uint32_t landing(bool of_values) {
      return shared_address(this + 1) + (of_values ? landing_stages * Landed::bytes : 0);
    }
    __device__ Queries queries(int warpgroup, uint32_t stage) {
      return {shared_address(warpgroup == 0 ? first_queries : second_queries) + stage * Queries::bytes};
    }
  };
  static constexpr int bytes = sizeof(Storage) + (widens ? 2 * landing_stages * Landed::bytes : 0);
  static constexpr int long_decode_bytes =
      widens ? bytes : offsetof(Storage, values) + key_stages * Values::bytes;
  static_assert(bytes <= 227 * 1024);
};

}  // namespace infer_dist::kernels
