#pragma once

#include <bit>

#include "core/base/float_formats.h"
#include "kernels/attention/spec.h"
#include "kernels/attention/tensors.h"

// Element access for any dtype and strides, and the lookup of keys in the cache. The CPU and the general GPU
// kernels share it.

namespace infer_dist::kernels {

// A thread's part of a strided loop: index `first`, and every `step`th after it. The default is the whole
// loop.
struct ThreadShare {
  int32_t first = 0;
  int32_t step = 1;
};

template <typename T>
INFER_DIST_HOST_DEVICE_INLINE T& element(const TensorView& tensor, int64_t offset) {
  return static_cast<T*>(tensor.data)[offset];
}

// Reads any float type, FP8 included.
INFER_DIST_HOST_DEVICE_INLINE float load_element(const TensorView& tensor, int64_t offset) {
  switch (tensor.dtype) {
    case DType::bfloat16: return widen_bfloat16(element<uint16_t>(tensor, offset));
    case DType::float16: return widen_float16(element<uint16_t>(tensor, offset));
    case DType::float8_e4m3: return widen_float8_e4m3(element<uint8_t>(tensor, offset));
    case DType::float8_e5m2: return widen_float8_e5m2(element<uint8_t>(tensor, offset));
    default: return element<float>(tensor, offset);
  }
}

INFER_DIST_HOST_DEVICE_INLINE void store_element(const TensorView& tensor, int64_t offset, float value) {
  switch (tensor.dtype) {
    case DType::bfloat16: element<uint16_t>(tensor, offset) = narrow_bfloat16(value); break;
    case DType::float16: element<uint16_t>(tensor, offset) = narrow_float16(value); break;
    case DType::float8_e4m3: element<uint8_t>(tensor, offset) = narrow_float8_e4m3(value); break;
    case DType::float8_e5m2: element<uint8_t>(tensor, offset) = narrow_float8_e5m2(value); break;
    default: element<float>(tensor, offset) = value;
  }
}

INFER_DIST_HOST_DEVICE_INLINE float scale_of(const AttentionScale& scale, int32_t sequence, int32_t kv_head) {
  if (!scale.tensor.present()) return scale.value;
  return scale.value * element<float>(scale.tensor, scale.tensor.offset(sequence, kv_head));
}

// The sequence's KV length as the caller gave it. The host cannot validate lengths that are in device memory,
// so this may be negative or too large.
INFER_DIST_HOST_DEVICE_INLINE int32_t stated_length(const KvCache& cache, int32_t sequence,
                                                    const AttentionSequence& place) {
  return cache.lengths.present() ? element<int32_t>(cache.lengths, cache.lengths.offset(sequence))
                                 : place.keys;
}

// The KV length, clamped to what the plan allows.
INFER_DIST_HOST_DEVICE_INLINE int32_t kv_length_of(const KvCache& cache, int32_t sequence,
                                                   const AttentionSequence& place) {
  const int32_t length = stated_length(cache, sequence, place);
  return length < 0 ? 0 : length < place.keys ? length : place.keys;
}

// A key's indices along the first two axes of K and V. If the page table names a page outside the cache, the
// slot does not exist: it reads as zeros, and is never written.
struct CacheSlot {
  int32_t page = -1;
  int32_t token = 0;

  INFER_DIST_HOST_DEVICE_INLINE bool exists() const { return page >= 0; }
};

class Paging {
 public:
  explicit Paging(const AttentionSpec& spec)
      : page_bits_(spec.page_size == 0 ? -1 : std::countr_zero(static_cast<uint32_t>(spec.page_size))) {}

  INFER_DIST_HOST_DEVICE_INLINE CacheSlot slot(const KvCache& cache, const AttentionSequence& place,
                                               int32_t key) const {
    const int32_t index = place.first_key + key;
    if (page_bits_ < 0) return {place.cache_index, index};
    const TensorView& table = cache.page_table;
    const int32_t page = element<int32_t>(table, table.offset(place.cache_index, index >> page_bits_));
    return {page < cache.k.shape[0] ? page : -1, index & ((1 << page_bits_) - 1)};
  }

 private:
  int32_t page_bits_;  // log2 of the page size; negative for a contiguous cache
};

}  // namespace infer_dist::kernels
