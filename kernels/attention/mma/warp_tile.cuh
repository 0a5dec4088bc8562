#pragma once

#include "kernels/attention/tuned/shared_rows.cuh"
#include "kernels/attention/tuned/warp_softmax.cuh"

// What one warp does in both mma.sync kernels: fetch keys, and attend to them from 16 query rows.

namespace infer_dist {

// A warp fetches this many keys at a time.
constexpr int chunk_keys = 16;
constexpr int chunks_in_block = MmaKernels::block_keys / chunk_keys;

// Walks one chunk of each block of an item's keys. A lane looks up the page of one key, a block ahead.
class ChunkCursor {
 public:
  __device__ ChunkCursor(const PageMap& pages, const AttentionItem& item, KeyRange keys, int32_t first_key)
      : keys_(keys),
        key_(first_key + static_cast<int32_t>(threadIdx.x % chunk_keys)),
        page_(pages.page_of(item, key_, contains(keys, key_))) {}

  __device__ const void* row(const HeadArray& cache, const PageMap& pages, const AttentionItem& item) const {
    return cached_row(cache, pages, item, page_, key_);
  }

  __device__ void advance(const PageMap& pages, const AttentionItem& item) {
    key_ += MmaKernels::block_keys;
    page_ = pages.page_of(item, key_, contains(keys_, key_));
  }

 private:
  KeyRange keys_;
  int32_t key_;
  int32_t page_;
};

template <typename T, int HeadSize>
struct WarpTile {
  WarpSoftmax softmax;
  uint32_t q[HeadSize / 16][4];
  float sums[HeadSize / 8][4] = {};

  __device__ WarpTile(const TunedArguments& arguments, const AttentionItem& item, int32_t kv_length,
                      int first_row)
      : softmax(arguments, item, kv_length, first_row) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int row = min(first_row + WarpSoftmax::row_of(half), item.rows - 1);
      const auto* pairs =
          reinterpret_cast<const uint32_t*>(arguments.q.row<T>(item, row) + WarpSoftmax::first_column());
#pragma unroll
      for (int word = 0; word < HeadSize / 8; ++word) {
        q[word / 2][word % 2 * 2 + half] = word * 8 < arguments.head_size ? pairs[word * 4] : 0;
      }
    }
  }

  template <int Keys>
  __device__ void attend(SharedRows<Keys, HeadSize> keys, SharedRows<Keys, HeadSize> values,
                         int32_t first_key, const TunedArguments& arguments) {
    const int lane = threadIdx.x % warp_size;
    float scores[Keys / 8][4] = {};
#pragma unroll
    for (int step = 0; step < HeadSize / 16; ++step) {
#pragma unroll
      for (int tile = 0; tile < Keys / 8; tile += 2) {
        uint32_t k[4];
        load_matrices(k, keys.word(tile * 8 + lane / 16 * 8 + lane % 8, step * 2 + lane / 8 % 2));
        multiply_add<T>(scores[tile], q[step], k[0], k[1]);
        multiply_add<T>(scores[tile + 1], q[step], k[2], k[3]);
      }
    }
    softmax.weigh(scores, first_key, arguments);
    softmax.rescale(sums);
#pragma unroll
    for (int tile = 0; tile < Keys / 8; tile += 2) {
      uint32_t weights[4];
      pack_weights<T>(weights, scores[tile], scores[tile + 1]);
#pragma unroll
      for (int word = 0; word < HeadSize / 8; word += 2) {
        uint32_t v[4];
        load_matrices_transposed(v, values.word(tile * 8 + lane % 16, word + lane / 16));
        multiply_add<T>(sums[word], weights, v[0], v[1]);
        multiply_add<T>(sums[word + 1], weights, v[2], v[3]);
      }
    }
  }
};

}  // namespace infer_dist
