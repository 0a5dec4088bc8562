#pragma once

#include "kernels/attention/mma/warp_tile.cuh"
#include "kernels/attention/tuned/item_clock.cuh"

// The mma.sync decode kernel, which is memory-bound. All four warps hold the tile's query rows, at most 16,
// and each takes a different chunk of every block of keys. A warp has its own cp.async ring, so the warps
// synchronise only at the end of a tile, to merge their results.

namespace infer_dist::kernels {

template <typename T, int HeadSize>
struct DecodeShape {
  using Chunk = CachedRows<T, chunk_keys, HeadSize>;
  static constexpr int warps = chunks_in_block;
  using Block = Team<warps * warp_size, 0>;
  static constexpr int stages = HeadSize > 128 && !widens_cache<T> ? 2 : 3;
  static constexpr int stage_bytes = 2 * Chunk::bytes;
  static constexpr int ring_bytes = stages * stage_bytes;
  static constexpr int shared_bytes = warps * ring_bytes;

  // A warp's partial result, which it leaves in its own ring for the merge.
  struct Result {
    float sums[MmaKernels::decode_rows][HeadSize + 8];  // padded against bank conflicts
    SoftmaxMass masses[MmaKernels::decode_rows];
  };
  static_assert(sizeof(Result) <= ring_bytes);

  static __device__ Result& result_of(std::byte* shared, int warp) {
    return *reinterpret_cast<Result*>(shared + warp * ring_bytes);
  }
};

template <typename T, int HeadSize>
__device__ void merge_warp_results(const TunedArguments& arguments, const AttentionItem& item,
                                   WarpTile<T, HeadSize>& tile, std::byte* shared) {
  using Shape = DecodeShape<T, HeadSize>;
  auto& mine = Shape::result_of(shared, threadIdx.x / warp_size);
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const int row = WarpSoftmax::row_of(half);
    const SoftmaxMass mass = tile.softmax.take(half);
    if (row >= item.rows) continue;
#pragma unroll
    for (int word = 0; word < HeadSize / 8; ++word) {
      store_floats<2>(&mine.sums[row][tile.column(word)], tile.pair_of_sums(word, half));
    }
    if (WarpSoftmax::first_column() == 0) mine.masses[row] = mass;
  }
  __syncthreads();

  for (int element = threadIdx.x * 4; element < item.rows * HeadSize; element += Shape::Block::threads * 4) {
    const int row = element / HeadSize;
    const int column = element % HeadSize;
    if (column >= arguments.value_size) continue;
    SoftmaxMass total;
    Floats<4> sum{};
#pragma unroll
    for (int warp = 0; warp < Shape::warps; ++warp) {
      const auto& part = Shape::result_of(shared, warp);
      const SoftmaxMass::Factors factors = total.add(part.masses[row]);
      const Floats<4> more = load_floats<4>(&part.sums[row][column]);
#pragma unroll
      for (int i = 0; i < 4; ++i) sum[i] = factors.join(sum[i], more[i]);
    }
    if (item.parts == 1) {
      arguments.store_output<T>(item, row, column, sum, total);
    } else {
      store_floats(arguments.partials.row(item.partial_of(row)) + column, sum);
      if (column == 0) arguments.partials.masses[item.partial_of(row)] = total;
    }
  }
  // Both paths end in a block-wide barrier, after which the rings can be reused for the next item.
  if (item.parts == 1) return __syncthreads();
  arguments.merge<T, typename Shape::Block>(item);
}

template <typename T, int HeadSize, bool Biased>
__device__ void attend_decode(const TunedArguments& arguments, const AttentionItem& item, std::byte* shared,
                              const ItemClock& clock) {
  using Shape = DecodeShape<T, HeadSize>;
  using Chunk = typename Shape::Chunk;
  const int warp = threadIdx.x / warp_size;
  const uint32_t ring = shared_address(shared) + warp * Shape::ring_bytes;
  const int32_t kv_length = arguments.kv_length(item);
  const KeyRange keys = keys_of(arguments.mask, item, kv_length);
  const KeyRange blocks = from_block_start(keys, MmaKernels::block_keys);
  const int32_t first_key = blocks.begin + warp * chunk_keys;

  ChunkCursor cursor(arguments.pages, item, keys, first_key);
  const auto fetch = [&](int stage, int32_t key) {
    if (key < blocks.end) {
      const void* k = cursor.row(arguments.k, arguments.pages, item);
      const void* v = cursor.row(arguments.v, arguments.pages, item);
      cursor.advance(arguments.pages, item);
      const uint32_t place = ring + stage * Shape::stage_bytes;
      Chunk{place}.fetch(0, chunk_keys, k, cached_columns<T>(arguments.head_size));
      Chunk{place + Chunk::bytes}.fetch(0, chunk_keys, v, cached_columns<T>(arguments.value_size));
    }
    cp_async_commit();
  };
#pragma unroll
  for (int stage = 0; stage < Shape::stages; ++stage)
    fetch(stage, first_key + stage * MmaKernels::block_keys);

  WarpTile<T, HeadSize> tile(arguments, item, kv_length, 0);
  int stage = 0;
  for (int32_t key = first_key; key < blocks.end; key += MmaKernels::block_keys) {
    cp_async_wait<Shape::stages - 1>();
    __syncwarp();
    const uint32_t place = ring + stage * Shape::stage_bytes;
    tile.template attend<chunk_keys, Biased>(Chunk{place}, Chunk{place + Chunk::bytes}, key, arguments, item,
                                             0);
    __syncwarp();
    fetch(stage, key + Shape::stages * MmaKernels::block_keys);
    stage = stage + 1 == Shape::stages ? 0 : stage + 1;
  }
  clock.note(&ItemTimes::attended);
  merge_warp_results(arguments, item, tile, shared);
}

template <typename T, int HeadSize, bool Biased>
__global__ void __launch_bounds__(DecodeShape<T, HeadSize>::Block::threads)
    decode_attention_kernel(TunedArguments arguments) {
  extern __shared__ __align__(1024) std::byte shared[];
  const int32_t first = arguments.offsets[blockIdx.x];
  const int32_t end = arguments.offsets[blockIdx.x + 1];
  AttentionItem item = first < end ? arguments.items[first] : AttentionItem{};
  pdl_trigger_and_wait();
  for (int32_t index = first; index < end;) {
    const ItemClock clock(arguments.times, index);
    attend_decode<T, HeadSize, Biased>(arguments, item, shared, clock);
    clock.note(&ItemTimes::end);
    if (++index < end) item = arguments.items[index];
  }
}

}  // namespace infer_dist::kernels
