#pragma once

#include "kernels/attention/warp_tile.cuh"

// Decode attention, bound by memory. The four warps share a tile's query rows and take turns at the
// chunks of keys, each through a ring of its own, so they meet only to join their results.

namespace infer_dist {

template <int HeadSize>
struct NarrowShape {
  static constexpr int warps = chunks_in_block;
  static constexpr int threads = warps * warp_size;
  static constexpr int stages = 3;
  static constexpr int stage_bytes = 2 * SharedKeys<HeadSize>::chunk_bytes;
  static constexpr int ring_bytes = stages * stage_bytes;
  static constexpr int shared_bytes = warps * ring_bytes;

  // What a warp leaves in its ring for the join.
  struct Result {
    float out[narrow_tile_rows][HeadSize + 8];  // padded against bank conflicts
    float largest[narrow_tile_rows];
    float mass[narrow_tile_rows];
  };
  static_assert(sizeof(Result) <= ring_bytes);

  static __device__ Result& result_of(std::byte* shared, int warp) {
    return *reinterpret_cast<Result*>(shared + warp * ring_bytes);
  }
};

template <typename T, int HeadSize>
__device__ void join_warps(const AttentionArguments& arguments, const AttentionItem& item,
                           const WarpTile<T, HeadSize>& tile, std::byte* shared) {
  using Shape = NarrowShape<HeadSize>;
  const int lane = threadIdx.x % warp_size;
  auto& mine = Shape::result_of(shared, threadIdx.x / warp_size);
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const int row = lane / 4 + 8 * half;
    const float mass = tile.row_mass(half);
    if (row >= item.tile.rows) continue;
#pragma unroll
    for (int word = 0; word < HeadSize / 8; ++word) {
      store_floats<2>(&mine.out[row][word * 8 + lane % 4 * 2],
                      {{tile.out[word][2 * half], tile.out[word][2 * half + 1]}});
    }
    if (lane % 4 != 0) continue;
    mine.largest[row] = tile.largest[half];
    mine.mass[row] = mass;
  }
  __syncthreads();

  constexpr int vector = 4;
  for (int element = threadIdx.x * vector; element < item.tile.rows * HeadSize;
       element += Shape::threads * vector) {
    const int row = element / HeadSize;
    const int column = element % HeadSize;
    SoftmaxState<vector> state;
#pragma unroll
    for (int warp = 0; warp < Shape::warps; ++warp) {
      const auto& part = Shape::result_of(shared, warp);
      state.add(part.largest[row], part.mass[row], load_floats<vector>(&part.out[row][column]));
    }
    state.template store<T>(arguments, item.tile, item.partial, row, column);
  }
  __syncthreads();  // the rings are free for the next item
}

template <typename T, int HeadSize>
__device__ void attend_narrow(const AttentionArguments& arguments, const AttentionItem& item,
                              std::byte* shared) {
  using Shape = NarrowShape<HeadSize>;
  using Keys = SharedKeys<HeadSize>;
  const int warp = threadIdx.x / warp_size;
  const uint32_t ring = shared_address(shared) + warp * Shape::ring_bytes;
  const int32_t kv_length = arguments.kv_lengths[item.sequence];
  const KeyRange keys = keys_of(item, kv_length, arguments.window);

  ChunkCursor cursor(arguments, item, keys, warp);
  const auto fetch = [&](int stage) {
    const ChunkCursor::Chunk chunk = cursor.next(arguments);
    if (chunk.valid > 0) {
      const uint32_t place = ring + stage * Shape::stage_bytes;
      Keys{place}.fetch_chunk(static_cast<const T*>(arguments.k_cache) + chunk.offset, chunk.valid);
      Keys{place + Keys::chunk_bytes}.fetch_chunk(static_cast<const T*>(arguments.v_cache) + chunk.offset,
                                                  chunk.valid);
    }
    commit_copies();
  };
#pragma unroll
  for (int stage = 0; stage < Shape::stages; ++stage) fetch(stage);

  WarpTile<T, HeadSize> tile(arguments, item, kv_length, 0);
  int stage = 0;
  for (int32_t position = keys.begin + warp * chunk_keys; position < keys.end;
       position += attention_kv_block) {
    await_copies<Shape::stages - 1>();
    __syncwarp();
    const uint32_t place = ring + stage * Shape::stage_bytes;
    tile.template attend<chunk_keys>({place}, {place + Keys::chunk_bytes}, position, arguments.scale_log2);
    __syncwarp();
    fetch(stage);
    stage = stage + 1 == Shape::stages ? 0 : stage + 1;
  }
  join_warps(arguments, item, tile, shared);
}

template <typename T, int HeadSize>
__global__ void __launch_bounds__(NarrowShape<HeadSize>::threads)
    narrow_attention_kernel(AttentionArguments arguments) {
  extern __shared__ __align__(128) std::byte shared[];
  const int32_t first = arguments.offsets[blockIdx.x];
  const int32_t end = arguments.offsets[blockIdx.x + 1];
  if (first < end) prefetch(arguments.work.items + first);
  await_earlier_kernels();
  for (int32_t index = first; index < end; ++index) {
    const AttentionItem item = arguments.work.items[index];
    attend_narrow<T, HeadSize>(arguments, item, shared);
  }
}

}  // namespace infer_dist
