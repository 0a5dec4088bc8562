#pragma once

#include "kernels/attention/tuned/arguments.cuh"
#include "kernels/cuda/reduce.cuh"

namespace infer_dist {

// Rows of 16-bit heads in shared memory, laid out as the copy engine and wgmma want them: in slabs of 64
// columns, within which a row's eight 16-byte words are permuted by its number. The same word of eight rows
// then lies in eight different banks.
template <int Rows, int Columns>
struct SwizzledRows {
  static constexpr int slab_columns = 64;
  static constexpr int slabs = Columns / slab_columns;
  static constexpr int row_bytes = 128;
  static constexpr int slab_bytes = Rows * row_bytes;
  static constexpr int bytes = slabs * slab_bytes;

  uint32_t base;

  // Of a row's columns from 8 * index on.
  __device__ uint32_t word(int row, int index) const {
    return base + index / 8 * slab_bytes + row * row_bytes + (index % 8 ^ row % 8) * 16;
  }

  // Starts the warp's copy of `count` rows from `first_row` on. Lane l gives where row first_row + l is, or
  // null for zeros. Columns from `size` on become zeros too.
  __device__ void fetch(int first_row, int count, const void* source, int32_t size) const {
    const int lane = threadIdx.x % warp_size;
#pragma unroll 4
    for (int first = 0; first < count; first += 4) {
      const int row = first + lane / 8;
      const uint4* words = shuffle_pointer(static_cast<const uint4*>(source), row);
#pragma unroll
      for (int slab = 0; slab < slabs; ++slab) {
        const int index = slab * 8 + lane % 8;
        cp_async(word(first_row + row, index), words + index, words != nullptr && index * 8 < size);
      }
    }
  }
};

// Keys or values as the cache has them. A slab may be half empty.
template <typename T, int Rows, int HeadSize>
using CachedRows = SwizzledRows<Rows, widens_cache<T> && HeadSize >= 128 ? HeadSize / 2 : HeadSize>;

// Where a key or value is. Null if its page does not exist.
__device__ inline const void* cached_row(const HeadArray& cache, const PageMap& pages,
                                         const AttentionItem& item, int32_t page, int32_t key) {
  return pages.exists(page) ? cache.at<uint16_t>(page, pages.slot_of(item, key), item.kv_head) : nullptr;
}

__device__ inline bool contains(const KeyRange& keys, int32_t key) {
  return key >= keys.begin && key < keys.end;
}

// From the block that holds the first key on. Empty ranges stay empty.
__device__ inline KeyRange from_block_start(const KeyRange& keys, int32_t block_keys) {
  return keys.begin < keys.end ? KeyRange{keys.begin & -block_keys, keys.end} : KeyRange{0, 0};
}

}  // namespace infer_dist
