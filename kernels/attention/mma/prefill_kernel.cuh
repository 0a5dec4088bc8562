#pragma once

#include "kernels/attention/mma/warp_tile.cuh"
#include "kernels/attention/tuned/item_clock.cuh"

// The mma.sync prefill kernel, in the manner of FlashAttention-2. It is compute-bound. Each of eight warps
// owns 16 query rows, and all read the same blocks of K and V from one cp.async ring. Its tiles are never
// split.

namespace infer_dist::kernels {

template <typename T, int HeadSize>
struct PrefillShape {
  using Block = CachedRows<T, MmaKernels::block_keys, HeadSize>;
  static constexpr int threads = MmaKernels::prefill_rows / 16 * warp_size;
  static constexpr int stages = HeadSize > 128 ? 2 : 3;
  // A stage holds a block of K and a block of V. Each warp loads one chunk of it.
  static constexpr int stage_bytes = 2 * Block::bytes;
  static constexpr int shared_bytes = stages * stage_bytes;
  static_assert(threads == 2 * chunks_in_block * warp_size);
};

template <typename T, int HeadSize>
__device__ void store_warp_rows(const TunedArguments& arguments, const AttentionItem& item, int first_row,
                                WarpTile<T, HeadSize>& tile) {
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const int row = first_row + WarpSoftmax::row_of(half);
    const SoftmaxMass total = tile.softmax.take(half);
    if (row >= item.rows) continue;
    const float inverse = total.inverse();
    auto* elements = arguments.out.row<uint16_t>(item, row);
#pragma unroll
    for (int word = 0; word < HeadSize / 8; ++word) {
      if (word * 8 >= arguments.value_size) break;
      const Floats<2> pair = tile.pair_of_sums(word, half);
      *reinterpret_cast<uint32_t*>(elements + tile.column(word)) =
          arguments.pack_output<T>(pair[0] * inverse, pair[1] * inverse);
    }
    if (WarpSoftmax::first_column() == 0) arguments.store_lse(item, row, total);
  }
}

template <typename T, int HeadSize, bool Biased>
__device__ void attend_prefill(const TunedArguments& arguments, const AttentionItem& item, uint32_t ring,
                               const ItemClock& clock) {
  using Shape = PrefillShape<T, HeadSize>;
  using Block = typename Shape::Block;
  const int warp = threadIdx.x / warp_size;
  const int32_t kv_length = arguments.kv_length(item);
  const KeyRange keys = keys_of(arguments.mask, item, kv_length);
  const KeyRange blocks = from_block_start(keys, MmaKernels::block_keys);

  const bool fetches_keys = warp < chunks_in_block;
  const int chunk_row = warp % chunks_in_block * chunk_keys;
  ChunkCursor cursor(arguments.pages, item, keys, blocks.begin + chunk_row);
  const auto fetch = [&](int stage, int32_t key) {
    if (key < blocks.end) {
      const void* row = cursor.row(fetches_keys ? arguments.k : arguments.v, arguments.pages, item);
      cursor.advance(arguments.pages, item);
      Block{ring + stage * Shape::stage_bytes + (fetches_keys ? 0 : Block::bytes)}.fetch(
          chunk_row, chunk_keys, row,
          cached_columns<T>(fetches_keys ? arguments.head_size : arguments.value_size));
    }
    cp_async_commit();
  };
#pragma unroll
  for (int stage = 0; stage + 1 < Shape::stages; ++stage) {
    fetch(stage, blocks.begin + stage * MmaKernels::block_keys);
  }

  const int first_row = warp * 16;
  WarpTile<T, HeadSize> tile(arguments, item, kv_length, first_row);
  const int32_t seen_end = first_row < item.rows ? tile.softmax.seen_end() : 0;
  int stage = 0;
  for (int32_t key = blocks.begin; key < blocks.end; key += MmaKernels::block_keys) {
    cp_async_wait<Shape::stages - 2>();
    __syncthreads();  // this block of keys has arrived, and every warp has finished with the previous one
    fetch(stage == 0 ? Shape::stages - 1 : stage - 1, key + (Shape::stages - 1) * MmaKernels::block_keys);
    const uint32_t place = ring + stage * Shape::stage_bytes;
    if (key < seen_end)
      tile.template attend<MmaKernels::block_keys, Biased>(Block{place}, Block{place + Block::bytes}, key,
                                                           arguments, item, first_row);
    stage = stage + 1 == Shape::stages ? 0 : stage + 1;
  }
  clock.note(&ItemTimes::attended);
  store_warp_rows(arguments, item, first_row, tile);
  __syncthreads();  // after this, the ring can be reused for the next item
}

template <typename T, int HeadSize, bool Biased>
__global__ void __launch_bounds__(PrefillShape<T, HeadSize>::threads)
    prefill_attention_kernel(const __grid_constant__ TunedArguments arguments) {
  extern __shared__ __align__(1024) std::byte shared[];
  pdl_trigger_and_wait();
  for (int32_t index = arguments.offsets[blockIdx.x]; index < arguments.offsets[blockIdx.x + 1]; ++index) {
    const AttentionItem item = arguments.items[index];
    const ItemClock clock(arguments.times, index);
    attend_prefill<T, HeadSize, Biased>(arguments, item, shared_address(shared), clock);
    clock.note(&ItemTimes::end);
  }
}

}  // namespace infer_dist::kernels
