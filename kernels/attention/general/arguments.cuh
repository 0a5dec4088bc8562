#pragma once

#include "kernels/attention/elements/access.h"
#include "kernels/attention/partials.cuh"
#include "kernels/cuda/launch.cuh"

// The general kernel's arguments and shared memory. It takes 32 keys at a time, one for each lane, and
// converts everything to float32 in shared memory. A "chunk" is four consecutive elements of a head.

namespace infer_dist::kernels::general {

constexpr int warps = 8;
constexpr int block_keys = warp_size;
constexpr int most_warp_rows = 4;
constexpr int pass_rows = warps * most_warp_rows;  // a taller tile takes several passes over its keys

struct Arguments {
  AttentionTensors tensors;
  AttentionMask mask;
  Paging paging;
  AttentionWork work;
  Partials partials;
  int32_t head_chunks;
  int32_t value_chunks;
  bool whole_chunks;  // K's and V's chunks are contiguous and aligned, so each is one load
  bool segments;      // the order is AttentionOrder::segments
};

// A block's shared memory.
struct Staging {
  float4* queries;  // [pass_rows, head chunks]
  float4* keys;     // [head chunks, block_keys], swizzled; see key_chunk
  float4* values;   // [block_keys, value chunks]

  static constexpr int bytes(int32_t head_size, int32_t value_size) {
    return ((pass_rows + block_keys) * head_size + block_keys * value_size) * int{sizeof(float)};
  }

  __device__ Staging(float4* memory, int32_t head_chunks)
      : queries(memory), keys(queries + pass_rows * head_chunks), values(keys + block_keys * head_chunks) {}

  // The swizzle avoids bank conflicts both when lanes take the chunks of one key and when they take one chunk
  // of each key.
  __device__ float4& key_chunk(int key, int chunk) const {
    return keys[chunk * block_keys + (key ^ chunk % 8)];
  }
};

__device__ inline int own_lane() { return static_cast<int>(threadIdx.x % warp_size); }
__device__ inline int own_warp() { return static_cast<int>(threadIdx.x / warp_size); }

}  // namespace infer_dist::kernels::general
