#pragma once

#include <cuda.h>

#include "kernels/attention/partials.cuh"

// What the tensor-core kernels take. They serve 16-bit queries, with a cache of their type or in e4m3, whose
// heads are dense and 16-byte aligned.

namespace infer_dist {

// In the place of the element type, for a cache in e4m3. It is widened to float16, and so is a query in
// bfloat16, which saturates.
struct Float8Cache {};
template <typename T>
constexpr bool widens_cache = std::is_same_v<T, Float8Cache>;

// The 16-bit columns that a cached head takes up.
template <typename T>
__device__ int32_t cached_columns(int32_t size) {
  return widens_cache<T> ? size / 2 : size;
}

__device__ inline uint32_t as_float16_pair(uint32_t bfloat16_pair) {
  uint32_t pair = 0;
  asm("cvt.rn.satfinite.f16x2.f32 %0, %1, %2;"
      : "=r"(pair)
      : "f"(__uint_as_float(bfloat16_pair & 0xffff0000)), "f"(__uint_as_float(bfloat16_pair << 16)));
  return pair;
}

// The heads of q, out, lse or a cache. Strides count elements, or pairs of them in e4m3.
struct HeadArray {
  void* data;
  int64_t outer_stride;  // of entries or pages
  int64_t token_stride;
  int64_t head_stride;

  template <typename T>
  __device__ T* at(int32_t outer, int32_t token, int32_t head) const {
    return static_cast<T*>(data) + outer * outer_stride + token * token_stride + head * head_stride;
  }

  template <typename T>
  __device__ T* row(const AttentionItem& item, int32_t row) const {
    return at<T>(item.place.entry, item.place.first_query + item.query_of(row), item.head_of(row));
  }
};

// Where a sequence's keys lie. A contiguous cache has no table, and one long page for each entry.
struct PageMap {
  static constexpr int32_t no_page = -1;

  const int32_t* table;
  int64_t row_stride;
  int32_t column_stride;
  int32_t columns;
  int32_t pages;
  int32_t shift;  // log2 of the page size; 31 in a contiguous cache

  __device__ int32_t slot_of(const AttentionItem& item, int32_t key) const {
    return static_cast<int32_t>((item.place.first_key + key) & ((1U << shift) - 1));
  }

  // An entry of the table may be anything; see `exists`. While an earlier kernel may still write the table, a
  // read has to leave no copy in the first-level cache.
  template <bool Early = false>
  __device__ int32_t page_of(const AttentionItem& item, int32_t key, bool wanted) const {
    const int32_t column = (item.place.first_key + key) >> shift;
    if (!wanted || column >= columns) return no_page;
    if (table == nullptr) return item.place.cache_index;
    const int32_t* entry = table + item.place.cache_index * row_stride + int64_t{column} * column_stride;
    return Early ? load_bypassing_l1(entry) : *entry;
  }

  __device__ bool exists(int32_t page) const {
    return static_cast<uint32_t>(page) < static_cast<uint32_t>(pages);
  }
};

// Soft cap and ALiBi. They leave a score in natural units.
struct ScoreModifiers {
  bool any;
  float scale;
  float cap;
  float cap_power;      // 2 * scale / cap, in units of log 2
  const float* slopes;  // may be null
  int64_t sequence_stride;
  int64_t head_stride;
};

// In the order of their first use, since a kernel starts with a cold constant cache.
struct TunedArguments {
  const int32_t* offsets;  // of this launch's workers, a block for each
  const AttentionItem* items;
  const int32_t* lengths;  // may be null
  int64_t length_stride;
  AttentionMask mask;
  int32_t head_size;  // may be less than the kernel's, which pads with zeros
  int32_t value_size;
  float exponent_scale;  // from a score to its power of 2; positive
  bool segments;         // AttentionOrder::segments
  bool long_decodes;     // no tile is wide, and the sequences are few enough to be long
  bool is_bfloat16;      // of q and out
  PageMap pages;
  HeadArray q;
  HeadArray k;
  HeadArray v;
  ScoreModifiers modifiers;
  HeadArray out;
  HeadArray lse;  // may be absent
  Partials partials;
  int32_t* arrivals;
  float* segment_sums;  // [blocks, wide rows * value size of the kernel]
  ItemTimes* times;     // may be null

  __device__ int32_t kv_length(const AttentionItem& item) const {
    if (lengths == nullptr) return item.place.keys;
    return min(max(lengths[item.sequence * length_stride], 0), item.place.keys);
  }

  __device__ void store_lse(const AttentionItem& item, int32_t row, const SoftmaxMass& total) const {
    if (lse.data != nullptr) *lse.row<float>(item, row) = total.natural_lse();
  }

  template <typename T>
  __device__ uint32_t pack_output(float low, float high) const {
    return widens_cache<T> && is_bfloat16 ? pack_pair<Bfloat16>(low, high) : pack_pair<T>(low, high);
  }

  template <typename T>
  __device__ void store_output(const AttentionItem& item, int32_t row, int32_t column, const Floats<4>& sum,
                               const SoftmaxMass& total) const {
    const float inverse = total.inverse();
    *reinterpret_cast<uint2*>(out.row<uint16_t>(item, row) + column) = {
        pack_output<T>(normalised(sum[0], inverse), normalised(sum[1], inverse)),
        pack_output<T>(normalised(sum[2], inverse), normalised(sum[3], inverse))};
    if (column == 0) store_lse(item, row, total);
  }

  template <typename T, typename Team>
  __device__ void merge(const AttentionItem& item) const {
    merge_when_last<Team>(item, partials, arrivals,
                          [&](int32_t row, int32_t column, const Floats<4>& sum, const SoftmaxMass& total) {
                            store_output<T>(item, row, column, sum, total);
                          });
  }
};

// For the copy engine; see hopper/cache_map.h.
struct KvTensorMaps {
  CUtensorMap k;
  CUtensorMap v;
  int32_t box_keys;  // keys in one copy; 0 where pages are too small for the engine
};

struct MmaKernel {
  void (*function)(TunedArguments);
  int threads;
  int shared_bytes;
};

struct MmaKernels {
  static constexpr int block_keys = 64;
  static constexpr int decode_rows = 16;
  static constexpr int prefill_rows = 128;

  MmaKernel decode;
  MmaKernel prefill;
};

struct HopperKernel {
  static constexpr int decode_rows = 64;
  static constexpr int prefill_rows = 128;

  void (*function)(TunedArguments, KvTensorMaps);
  int threads;
  int shared_bytes;
  int long_decode_bytes;  // enough for such a launch
  int block_keys;
};

// Instantiated in instances/.
template <typename T, int HeadSize>
MmaKernels mma_attention();
template <typename T, int HeadSize, int ValueSize>
HopperKernel hopper_attention();

}  // namespace infer_dist
