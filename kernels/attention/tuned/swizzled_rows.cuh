#pragma once

#include "kernels/attention/tuned/arguments.cuh"
#include "kernels/cuda/reduce.cuh"

namespace infer_dist::kernels {

// A [Rows, Columns] matrix of 16-bit elements in shared memory, in the 128-byte swizzled layout of TMA and
// wgmma. It is stored as slabs of 64 columns, and within a slab the index of a row's 16-byte word is XORed
// with row % 8. So the same word of eight rows can be read without bank conflicts.
template <int Rows, int Columns>
struct SwizzledRows {
  static constexpr int slab_columns = 64;
  static constexpr int slabs = Columns / slab_columns;
  static constexpr int row_bytes = 128;
  static constexpr int slab_bytes = Rows * row_bytes;
  static constexpr int bytes = slabs * slab_bytes;

  uint32_t base;

  // The address of columns [8 * index, 8 * index + 8) of a row.
  __device__ uint32_t word(int row, int index) const {
    return base + index / 8 * slab_bytes + row * row_bytes + (index % 8 ^ row % 8) * 16;
  }

  // The warp starts cp.async copies of `count` rows from `first_row` on. Lane l passes the source of row
  // first_row + l, or null for zeros. Columns from `size` on are filled with zeros.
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

// K or V in the cache's own type. FP8 takes half the columns, except that a head of 64 still gets a whole
// slab.
template <typename T, int Rows, int HeadSize>
using CachedRows = SwizzledRows<Rows, widens_cache<T> && HeadSize >= 128 ? HeadSize / 2 : HeadSize>;

// The address of a key or value in the cache, or null if its page does not exist.
__device__ inline const void* cached_row(const HeadArray& cache, const PageMap& pages,
                                         const AttentionItem& item, int32_t page, int32_t key) {
  return pages.exists(page) ? cache.at<uint16_t>(page, pages.slot_of(item, key), item.kv_head) : nullptr;
}

__device__ inline bool contains(const KeyRange& keys, int32_t key) {
  return key >= keys.begin && key < keys.end;
}

// Rounds the range's start down to a block boundary. An empty range stays empty.
__device__ inline KeyRange from_block_start(const KeyRange& keys, int32_t block_keys) {
  return keys.begin < keys.end ? KeyRange{keys.begin & -block_keys, keys.end} : KeyRange{0, 0};
}

}  // namespace infer_dist::kernels
