#pragma once

#include "kernels/attention/warp_tile.cuh"

// Prefill attention, bound by the tensor cores. Each of eight warps owns 16 query rows, and all of them
// read the same blocks of keys from one ring.

namespace infer_dist {

template <int HeadSize>
struct WideShape {
  static constexpr int threads = wide_tile_rows / 16 * warp_size;
  static constexpr int stages = 3;
  // A block of keys, then one of values: a chunk for each warp to fetch.
  static constexpr int block_bytes = chunks_in_block * SharedKeys<HeadSize>::chunk_bytes;
  static constexpr int stage_bytes = 2 * block_bytes;
  static constexpr int shared_bytes = stages * stage_bytes;
  static_assert(threads == 2 * chunks_in_block * warp_size);
};

template <typename T, int HeadSize>
__device__ void store_warp_rows(const AttentionArguments& arguments, const QueryTile& rows, int first_row,
                                const WarpTile<T, HeadSize>& tile) {
  const int lane = threadIdx.x % warp_size;
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const int row = first_row + lane / 4 + 8 * half;
    const float inverse = 1 / tile.row_mass(half);  // an unsplit row sees at least its own key
    if (row >= rows.rows) continue;
    auto* pairs = reinterpret_cast<uint32_t*>(arguments.output_row<T>(rows, row)) + lane % 4;
#pragma unroll
    for (int word = 0; word < HeadSize / 8; ++word) {
      pairs[word * 4] =
          pack_pair<T>(tile.out[word][2 * half] * inverse, tile.out[word][2 * half + 1] * inverse);
    }
  }
}

template <typename T, int HeadSize>
__device__ void attend_wide(const AttentionArguments& arguments, const AttentionItem& item, uint32_t ring) {
  using Shape = WideShape<HeadSize>;
  using Keys = SharedKeys<HeadSize>;
  const int warp = threadIdx.x / warp_size;
  const int32_t kv_length = arguments.kv_lengths[item.sequence];
  const KeyRange keys = keys_of(item, kv_length, arguments.window);

  const T* cache = static_cast<const T*>(warp < chunks_in_block ? arguments.k_cache : arguments.v_cache);
  const int my_chunk = warp % chunks_in_block;
  ChunkCursor cursor(arguments, item, keys, my_chunk);
  const auto fetch = [&](int stage) {
    const ChunkCursor::Chunk chunk = cursor.next(arguments);
    if (chunk.valid + my_chunk * chunk_keys > 0) {  // the block has keys, even if this chunk has none
      Keys{ring + stage * Shape::stage_bytes + warp * Keys::chunk_bytes}.fetch_chunk(cache + chunk.offset,
                                                                                     chunk.valid);
    }
    commit_copies();
  };
#pragma unroll
  for (int stage = 0; stage + 1 < Shape::stages; ++stage) fetch(stage);

  const int first_row = warp * 16;
  WarpTile<T, HeadSize> tile(arguments, item, kv_length, first_row);
  int stage = 0;
  for (int32_t position = keys.begin; position < keys.end; position += attention_kv_block) {
    await_copies<Shape::stages - 2>();
    __syncthreads();  // this block has arrived, and all have left the one before
    fetch(stage == 0 ? Shape::stages - 1 : stage - 1);
    const uint32_t place = ring + stage * Shape::stage_bytes;
    if (first_row < item.tile.rows && position < tile.seen_end) {
      tile.template attend<attention_kv_block>({place}, {place + Shape::block_bytes}, position,
                                               arguments.scale_log2);
    }
    stage = stage + 1 == Shape::stages ? 0 : stage + 1;
  }
  store_warp_rows(arguments, item.tile, first_row, tile);
  __syncthreads();  // the ring is free for the next item
}

template <typename T, int HeadSize>
__global__ void __launch_bounds__(WideShape<HeadSize>::threads)
    wide_attention_kernel(AttentionArguments arguments) {
  extern __shared__ __align__(128) std::byte shared[];
  await_earlier_kernels();
  for (int32_t index = arguments.offsets[blockIdx.x]; index < arguments.offsets[blockIdx.x + 1]; ++index) {
    const AttentionItem item = arguments.work.items[index];
    attend_wide<T, HeadSize>(arguments, item, shared_address(shared));
  }
}

}  // namespace infer_dist
