#pragma once

#include <cuda.h>

#include "kernels/attention/partials.cuh"

// The arguments of the tuned (tensor-core) kernels in hopper/ and mma/. They take 16-bit queries, and a cache
// of the same type or of FP8 e4m3. Heads must be contiguous and 16-byte aligned.

namespace infer_dist::kernels {

// Stands in for the element type T when the cache is e4m3. The kernels then compute in float16: they convert
// ("widen") K and V, and also bfloat16 queries, which saturate.
struct Float8Cache {};
template <typename T>
constexpr bool widens_cache = std::is_same_v<T, Float8Cache>;

// How many 16-bit columns a cached head of `size` elements takes.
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

// A strided array of heads: q, out, lse, or a cache's K or V. Strides count elements, or pairs of them for
// e4m3.
struct HeadArray {
  void* data;
  int64_t outer_stride;  // between batch entries or pages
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

// The page table. A contiguous cache has none, and is treated as one long page for each batch entry.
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

  // The page that holds `key`, or no_page unless `wanted`. The table is not validated, so check the result
  // with `exists`. `Early` is for reads before the PDL wait: an earlier kernel may still write the table, so
  // the read must leave no stale copy in L1.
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

// Soft cap and ALiBi. If either is on, the kernel applies `scale` with them, and exponent_scale is only
// log2(e).
struct ScoreModifiers {
  bool any;
  float scale;
  float cap;
  float cap_power;      // 2 * log2(e) * scale / cap
  const float* slopes;  // may be null
  int64_t sequence_stride;
  int64_t head_stride;
};

// An additive bias of [entries, tokens, heads, keys], whose keys are contiguous. It excludes ScoreModifiers.
// Reading it takes registers that the kernels cannot spare, so it has kernels of its own, for the usual types
// and head sizes.
template <typename T, int HeadSize>
constexpr bool has_biased_kernel = !widens_cache<T> && HeadSize <= 128;

struct ScoreBias {
  HeadArray rows;
  DType dtype;
  float scale;  // the scores' scale times log2(e); exponent_scale is then 1
};

// Kernel arguments are read through the constant cache, which is cold when a kernel starts. The fields are in
// the order of their first use, so that the first reads miss on few cache lines.
struct TunedArguments {
  const int32_t* offsets;  // AttentionWork::offsets, from this launch's first worker on
  const AttentionItem* items;
  const int32_t* lengths;  // may be null
  int64_t length_stride;
  AttentionMask mask;
  int32_t head_size;  // may be less than the kernel's size; the rest is zero-padded
  int32_t value_size;
  float exponent_scale;  // turns a score into exp2's argument; must be positive
  bool segments;         // the order is AttentionOrder::segments
  bool long_decodes;     // decode only, with so few sequences that they are probably long
  bool is_bfloat16;      // the type of q and out
  PageMap pages;
  HeadArray q;
  HeadArray k;
  HeadArray v;
  ScoreModifiers modifiers;
  HeadArray out;
  HeadArray lse;  // may be absent
  Partials partials;
  int32_t* arrivals;
  // Spill space for segments: [blocks, prefill rows * the kernel's value size].
  float* segment_sums;
  ItemTimes* times;  // may be null
  ScoreBias bias;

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

// The TMA descriptors of K and V; see hopper/kv_tensor_map.h.
struct KvTensorMaps {
  CUtensorMap k;
  CUtensorMap v;
  int32_t box_keys;  // keys per TMA load; 0 if TMA cannot be used, as with pages under 8 tokens
};

struct MmaKernel {
  void (*function)(TunedArguments);
  int threads;
  int shared_bytes;
  void (*biased_function)(TunedArguments) = nullptr;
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
  int long_decode_bytes;  // the smaller amount that suffices with TunedArguments::long_decodes
  int block_keys;
  void (*biased_function)(TunedArguments, KvTensorMaps) = nullptr;
};

// Each is instantiated in a file of its own in instances/.
template <typename T, int HeadSize>
MmaKernels mma_attention();
template <typename T, int HeadSize, int ValueSize>
HopperKernel hopper_attention();

}  // namespace infer_dist::kernels
