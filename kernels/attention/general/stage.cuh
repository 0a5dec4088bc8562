#pragma once

#include <cuda_fp8.h>

#include "kernels/attention/general/arguments.cuh"
#include "kernels/cuda/reduce.cuh"

// Loads a block of K and V into shared memory, as float32. Each warp loads `warp_keys` consecutive keys, and
// each lane looks up the cache slot of one of them. A slot that does not exist gives zeros.

namespace infer_dist::kernels::general {

constexpr int warp_keys = block_keys / warps;

// This lane's slot in the block that starts at key `first`. Keys outside `range` get none.
__device__ inline CacheSlot own_slot(const Arguments& arguments, const AttentionSequence& place,
                                     KeyRange range, int32_t first) {
  const int32_t key = first + own_warp() * warp_keys + own_lane() % warp_keys;
  if (key < range.begin || key >= range.end) return {};
  return arguments.paging.slot(arguments.tensors.cache, place, key);
}

__device__ inline CacheSlot slot_of_lane(CacheSlot own, int lane) {
  return {__shfl_sync(all_lanes, own.page, lane), __shfl_sync(all_lanes, own.token, lane)};
}

__device__ inline float4 load_chunk(const TensorView& tensor, int64_t head, int chunk) {
  const auto load = [&](int i) { return load_element(tensor, head + (4 * chunk + i) * tensor.strides[3]); };
  return {load(0), load(1), load(2), load(3)};
}

__device__ inline void stage_elements(const Arguments& arguments, const Staging& staging, int32_t kv_head,
                                      CacheSlot own) {
#pragma unroll 1
  for (int i = 0; i < 2 * warp_keys; ++i) {
    const bool is_key = i < warp_keys;
    const TensorView& tensor = is_key ? arguments.tensors.cache.k : arguments.tensors.cache.v;
    const int chunks = is_key ? arguments.head_chunks : arguments.value_chunks;
    const CacheSlot slot = slot_of_lane(own, i % warp_keys);
    const int key = own_warp() * warp_keys + i % warp_keys;
#pragma unroll 1
    for (int chunk = own_lane(); chunk < chunks; chunk += warp_size) {
      (is_key ? staging.key_chunk(key, chunk) : staging.values[key * chunks + chunk]) =
          slot.exists() ? load_chunk(tensor, tensor.offset(slot.page, slot.token, kv_head), chunk) : float4{};
    }
  }
}

// The fast path, with one vector load for each chunk. It also prefetches into L2 the K and V at `next`, which
// is this lane's cache slot in the next block of keys.
template <typename T>
__device__ void stage_chunks(const Arguments& arguments, const Staging& staging, int32_t kv_head,
                             CacheSlot own, CacheSlot next) {
  // Load as 32-bit words. With narrower elements, the compiler unpacks each load as soon as it is issued,
  // which waits for the data and so serialises the loads.
  using Chunk = Packed<uint32_t, sizeof(T)>;
  const KvCache& cache = arguments.tensors.cache;
  const auto head = [&](const TensorView& tensor, CacheSlot slot) {
    return reinterpret_cast<const Chunk*>(&element<T>(tensor, tensor.offset(slot.page, slot.token, kv_head)));
  };
  const auto widen = [](const Chunk& chunk) {
    Packed<T, 4> elements;
    memcpy(static_cast<void*>(&elements), &chunk, sizeof chunk);
    const Floats<4> floats = load_floats<4>(elements.values);
    return float4{floats[0], floats[1], floats[2], floats[3]};
  };
#pragma unroll 1
  for (int first = 0; first < max(arguments.head_chunks, arguments.value_chunks); first += warp_size) {
    const int chunk = first + own_lane();
    const bool in_key = chunk < arguments.head_chunks;
    const bool in_value = chunk < arguments.value_chunks;
    Chunk keys[warp_keys] = {};
    Chunk values[warp_keys] = {};
#pragma unroll
    for (int i = 0; i < warp_keys; ++i) {
      const CacheSlot slot = slot_of_lane(own, i);
      if (slot.exists() && in_key) keys[i] = head(cache.k, slot)[chunk];
      if (slot.exists() && in_value) values[i] = head(cache.v, slot)[chunk];
    }
#pragma unroll
    for (int i = 0; i < warp_keys; ++i) {
      const int key = own_warp() * warp_keys + i;
      if (in_key) staging.key_chunk(key, chunk) = widen(keys[i]);
      if (in_value) staging.values[key * arguments.value_chunks + chunk] = widen(values[i]);
    }
  }

  constexpr int line_chunks = 128 / sizeof(Chunk);
  const int chunk = own_lane() / warp_keys * line_chunks;
  if (next.exists() && chunk < arguments.head_chunks) prefetch_l2(head(cache.k, next) + chunk);
  if (next.exists() && chunk < arguments.value_chunks) prefetch_l2(head(cache.v, next) + chunk);
}

__device__ inline void stage(const Arguments& arguments, const Staging& staging, int32_t kv_head,
                             CacheSlot own, CacheSlot next) {
  if (!arguments.whole_chunks) return stage_elements(arguments, staging, kv_head, own);
  switch (arguments.tensors.cache.k.dtype) {
    case DType::bfloat16: return stage_chunks<Bfloat16>(arguments, staging, kv_head, own, next);
    case DType::float16: return stage_chunks<Float16>(arguments, staging, kv_head, own, next);
    case DType::float8_e4m3: return stage_chunks<__nv_fp8_e4m3>(arguments, staging, kv_head, own, next);
    case DType::float8_e5m2: return stage_chunks<__nv_fp8_e5m2>(arguments, staging, kv_head, own, next);
    default: return stage_chunks<float>(arguments, staging, kv_head, own, next);
  }
}

}  // namespace infer_dist::kernels::general
