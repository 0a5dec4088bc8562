#pragma once

#include "kernels/attention/hopper/widen.cuh"

// The Hopper kernel's producer warps: one for K, one for V, and one for each consumer warpgroup's Q. Each
// goes through the block's items on its own, as far ahead as its ring allows.

namespace infer_dist::kernels {

// Calls body(item, index, KV length) for each of the block's items. The first item is loaded before the PDL
// wait.
template <typename Body>
__device__ void walk_items(const TunedArguments& arguments, int32_t first, int32_t end, const Body& body) {
  AttentionItem item = arguments.items[first];
  pdl_trigger_and_wait();
  for (int32_t index = first;;) {
    if (index + 1 < end) prefetch_l1(arguments.items + index + 1);
    body(item, index, arguments.kv_length(item));
    if (++index == end) return;
    item = arguments.items[index];
  }
}

// Prefetches a decode tile's first 128 keys and values into L2 before the PDL wait, while the previous
// kernel's tail leaves the memory idle. That kernel may still change them or the page table, which only
// wastes the prefetch.
template <typename T>
__device__ void prefetch_first_block(const TunedArguments& arguments, const AttentionItem& item) {
  if (item.rows > warpgroup_rows) return;
  const KeyRange keys = keys_of(arguments.mask, item, item.place.keys);
  const bool is_values = threadIdx.x >= warpgroup_size;
  const int32_t key = keys.begin + static_cast<int32_t>(threadIdx.x % warpgroup_size);
  const int32_t page = arguments.pages.page_of<true>(item, key, key < keys.end);
  const auto* row = static_cast<const uint16_t*>(
      cached_row(is_values ? arguments.v : arguments.k, arguments.pages, item, page, key));
  const int32_t size =
      row == nullptr ? 0 : cached_columns<T>(is_values ? arguments.value_size : arguments.head_size);
  constexpr int line_columns = 64;
#pragma unroll 1
  for (int32_t column = 0; column < size; column += line_columns) prefetch_l2(row + column);
}

// Marks a stage as full after the warp has filled it with cp.async.
__device__ inline void finish_copies(Mbarrier full) {
  cp_async_commit();
  cp_async_wait<0>();
  fence_async_proxy();
  __syncwarp();
  if (elect_one()) full.arrive();
}

template <typename Shape>
__device__ void produce_queries(const TunedArguments& arguments, int32_t first, int32_t end, int warpgroup,
                                typename Shape::Storage& storage) {
  const int lane = threadIdx.x % warp_size;
  StageRing ring = storage.query_ring(warpgroup);
  walk_items(arguments, first, end, [&](const AttentionItem& item, int32_t index, int32_t kv_length) {
    // The warpgroups take decode tiles alternately, so that one starts a tile while the other finishes one.
    const bool alternates = item.rows <= warpgroup_rows && !arguments.long_decodes;
    const int32_t own_row =
        (warpgroup + (alternates ? index - first : 0)) % consumer_warpgroups * warpgroup_rows;
    ring.wait_empty();
    if (own_row < item.rows) {
      const typename Shape::Queries queries = storage.queries(warpgroup, ring.stage());
#pragma unroll 1
      for (int first_row = 0; first_row < warpgroup_rows; first_row += warp_size) {
        const int row = own_row + first_row + lane;
        queries.fetch(first_row, warp_size, row < item.rows ? arguments.q.row<uint16_t>(item, row) : nullptr,
                      arguments.head_size);
      }
      if constexpr (Shape::widens) {
        cp_async_commit();
        cp_async_wait<0>();
        if (arguments.is_bfloat16) convert_queries(queries, min(item.rows - own_row, warpgroup_rows));
      }
    }
    if (lane == 0) {
      storage.tasks[warpgroup][ring.stage()] = {
          item, kv_length, own_row,
          from_block_start(keys_of(arguments.mask, item, kv_length), Shape::block_keys)};
    }
    finish_copies(ring.full());
    ring.advance();
  });
}

// Where a producer warp reads K or V from.
struct CacheSource {
  const HeadArray& heads;
  const CUtensorMap& map;
  int32_t box_keys;
  int32_t size;
  // Whether this is V. Its masked rows must be finite, since P V multiplies them by 0, and 0 * NaN is NaN.
  // Masked rows of K may hold anything, since their scores are replaced.
  bool is_values;
};

// Loads a block of K or V by TMA, in boxes that each lie within one page. Lane b looks up the page of box b.
// For K it stops after the last box that a query row sees. For V it fills the unseen boxes with zeros.
//
// The box in which a sequence's values end is copied with cp.async instead, because the slots after the end
// may hold NaN.
template <typename Block, int BlockKeys>
__device__ void tma_load_block(const PageMap& pages, const CacheSource& source, const AttentionItem& item,
                               int32_t kv_length, KeyRange keys, int32_t first_key, Block block,
                               const StageRing& ring) {
  const int lane = threadIdx.x % warp_size;
  const int32_t box_keys = source.box_keys;
  const int32_t my_key = first_key + lane * box_keys;
  const int32_t my_page = pages.page_of(
      item, my_key, lane * box_keys < BlockKeys && my_key + box_keys > keys.begin && my_key < keys.end);
  const int32_t last_row = (kv_length & -box_keys) - first_key;
  const bool copies_last = source.is_values && last_row < BlockKeys && first_key + last_row < keys.end;
  const uint64_t policy = l2_cache_policy(item.rows == item.place.queries * item.heads);
  ring.wait_empty();
  if (copies_last) {
    const int32_t key = first_key + last_row + lane;
    const int32_t page = __shfl_sync(all_lanes, my_page, last_row / box_keys);
    block.fetch(last_row, box_keys,
                cached_row(source.heads, pages, item, key < kv_length ? page : PageMap::no_page, key),
                source.size);
    ring.full().track_cp_async();
    __syncwarp();
  }
  const int32_t rows =
      !source.is_values ? min(BlockKeys, (keys.end - first_key + box_keys - 1) & -box_keys) : BlockKeys;
  if (elect_one())
    ring.full().arrive_expect_tx((rows - (copies_last ? box_keys : 0)) * (Block::bytes / BlockKeys));
#pragma unroll 1
  for (int32_t box = 0, row = 0; row < rows; ++box, row += box_keys) {
    const int32_t page = __shfl_sync(all_lanes, my_page, box);
    if ((!copies_last || row != last_row) && elect_one()) {
#pragma unroll
      for (int slab = 0; slab < Block::slabs; ++slab) {
        tma_load(block.base + slab * Block::slab_bytes + row * Block::row_bytes, source.map,
                 {slab * Block::slab_columns, pages.slot_of(item, first_key + row), item.kv_head, page},
                 ring.full(), policy);
      }
    }
  }
}

// Loads a block row by row with cp.async, for the cases that TMA boxes cannot handle: small pages, a sequence
// that starts inside a box, and V when a sliding window starts inside a box.
template <typename Block, int BlockKeys>
__device__ void gather_rows(const PageMap& pages, const CacheSource& source, const AttentionItem& item,
                            KeyRange keys, int32_t first_key, Block block, const StageRing& ring) {
  int32_t key = first_key + static_cast<int32_t>(threadIdx.x % warp_size);
  int32_t page = pages.page_of(item, key, contains(keys, key));
  ring.wait_empty();
#pragma unroll 1
  for (int first_row = 0; first_row < BlockKeys; first_row += warp_size) {
    const void* row = cached_row(source.heads, pages, item, page, key);
    key += warp_size;
    page = pages.page_of(item, key, contains(keys, key));
    block.fetch(first_row, warp_size, row, source.size);
  }
  finish_copies(ring.full());
}

// The producer loop for K or V. `Lands` means that the ring is the FP8 landing ring. That ring is read by
// ordinary loads, not by wgmma, so every lane also arrives once its own cp.async copies are done.
template <typename Block, int BlockKeys, bool Lands>
__device__ void produce_kv(const TunedArguments& arguments, int32_t first, int32_t end,
                           const CacheSource& source, uint32_t stages, StageRing ring) {
  if (source.box_keys > 0 && elect_one()) prefetch_tensor_map(source.map);
  const PageMap& pages = arguments.pages;
  walk_items(arguments, first, end, [&](const AttentionItem& item, int32_t, int32_t kv_length) {
    const KeyRange keys = keys_of(arguments.mask, item, kv_length);
    const KeyRange blocks = from_block_start(keys, BlockKeys);
    const int32_t box_mask = source.box_keys - 1;
    const bool has_boxes =
        source.box_keys > 0 && (pages.table == nullptr || (item.place.first_key & box_mask) == 0);
    for (int32_t key = blocks.begin; key < blocks.end; key += BlockKeys) {
      const Block block{stages + ring.stage() * Block::bytes};
      if (has_boxes && !(source.is_values && key < keys.begin && (keys.begin & box_mask) != 0)) {
        tma_load_block<Block, BlockKeys>(pages, source, item, kv_length, keys, key, block, ring);
      } else {
        gather_rows<Block, BlockKeys>(pages, source, item, keys, key, block, ring);
      }
      if (Lands) ring.full().arrive_after_cp_async();
      ring.advance();
    }
  });
}

// The loop of the warps that convert FP8 K or V from the landing ring into the consumers' float16 ring.
template <typename Shape>
__device__ void widen_kv(const TunedArguments& arguments, int32_t first, int32_t end, bool of_values,
                         typename Shape::Storage& storage) {
  StageRing landed = storage.landing_ring(of_values);
  StageRing widened = of_values ? storage.value_ring(false) : storage.key_ring();
  const uint32_t stages = shared_address(of_values ? storage.values : storage.keys);
  walk_items(arguments, first, end, [&](const AttentionItem& item, int32_t, int32_t kv_length) {
    const KeyRange blocks = from_block_start(keys_of(arguments.mask, item, kv_length), Shape::block_keys);
    for (int32_t left = blocks.end - blocks.begin; left > 0; left -= Shape::block_keys) {
      landed.wait_full();
      widened.wait_empty();
      widen_block<Shape>({storage.landing(of_values) + landed.stage() * Shape::Landed::bytes},
                         {stages + widened.stage() * Shape::Keys::bytes});
      fence_async_proxy();
      landed.empty().arrive();
      __syncwarp();
      if (elect_one()) widened.full().arrive();
      landed.advance();
      widened.advance();
    }
  });
}

}  // namespace infer_dist::kernels
