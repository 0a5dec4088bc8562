#pragma once

#include "kernels/attention/tuned/swizzled_rows.cuh"
#include "kernels/attention/tuned/warp_softmax.cuh"
#include "kernels/float8/elements.cuh"

// The per-warp code that both mma.sync kernels share: finding keys in the paged cache, and attending to them
// from 16 query rows.

namespace infer_dist::kernels {

// A warp loads this many keys at a time.
constexpr int chunk_keys = 16;
constexpr int chunks_in_block = MmaKernels::block_keys / chunk_keys;

// Steps through the same chunk of each successive block of keys. Each lane looks up the page of one key, one
// block ahead of its use.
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

// A warp's 16 rows of Q, its output accumulators and its softmax state, all in registers.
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
      const auto* elements = arguments.q.row<uint16_t>(item, row);
#pragma unroll
      for (int word = 0; word < HeadSize / 8; ++word) {
        const uint32_t pair =
            word * 8 < arguments.head_size ? *reinterpret_cast<const uint32_t*>(elements + column(word)) : 0;
        q[word / 2][word % 2 * 2 + half] =
            widens_cache<T> && arguments.is_bfloat16 ? as_float16_pair(pair) : pair;
      }
    }
  }

  // The head column of the pair that this lane holds for the 8 columns of `word`. For FP8, ldmatrix gives a
  // lane four adjacent elements instead of two, so Q and the output use the same permutation of the columns.
  static __device__ int column(int word) {
    return widens_cache<T> ? word / 2 * 16 + 2 * WarpSoftmax::first_column() + word % 2 * 2
                           : word * 8 + WarpSoftmax::first_column();
  }

  __device__ Floats<2> pair_of_sums(int word, int half) const {
    if (!widens_cache<T>) return {{sums[word][2 * half], sums[word][2 * half + 1]}};
    return {{sums[word & ~1][2 * half + word % 2], sums[word | 1][2 * half + word % 2]}};
  }

  template <int Keys, bool Biased>
  __device__ void attend(CachedRows<T, Keys, HeadSize> keys, CachedRows<T, Keys, HeadSize> values,
                         int32_t first_key, const TunedArguments& arguments, const AttentionItem& item,
                         int first_row) {
    const int lane = threadIdx.x % warp_size;
    float scores[Keys / 8][4] = {};
#pragma unroll
    for (int step = 0; step < steps; ++step) {
#pragma unroll
      for (int tile = 0; tile < Keys / 8; tile += 2) {
        uint32_t k[4];
        ldmatrix_x4(k, keys.word(tile * 8 + lane / 16 * 8 + lane % 8, step * 2 + lane / 8 % 2));
        add_scores(scores[tile], step, k[0], k[1]);
        add_scores(scores[tile + 1], step, k[2], k[3]);
      }
    }
    if constexpr (Biased) softmax.add_bias(scores, first_key, arguments.bias, item, first_row);
    softmax.weigh(scores, first_key, arguments);
    softmax.rescale(sums);
#pragma unroll
    for (int tile = 0; tile < Keys / 8; tile += 2) {
      uint32_t weights[4];
      pack_weights<T>(weights, scores[tile], scores[tile + 1]);
#pragma unroll
      for (int word = 0; word < 2 * steps; word += 2) {
        uint32_t v[4];
        ldmatrix_x4_trans(v, values.word(tile * 8 + lane % 16, word + lane / 16));
        add_values(word, weights, v[0], v[1]);
        add_values(word + 1, weights, v[2], v[3]);
      }
    }
  }

 private:
  static constexpr int steps = HeadSize / (widens_cache<T> ? 32 : 16);  // 32-byte steps along a head

  __device__ void add_scores(float (&scores)[4], int step, uint32_t first, uint32_t second) const {
    if constexpr (widens_cache<T>) {
      const uint2 low = widen_float8(first);
      const uint2 high = widen_float8(second);
      mma_m16n8k16<Float16>(scores, q[2 * step], low.x, low.y);
      mma_m16n8k16<Float16>(scores, q[2 * step + 1], high.x, high.y);
    } else {
      mma_m16n8k16<T>(scores, q[step], first, second);
    }
  }

  // For FP8, each register holds two columns of two keys. Even and odd columns go to separate accumulator
  // fragments.
  __device__ void add_values(int word, const uint32_t (&weights)[4], uint32_t first, uint32_t second) {
    if constexpr (widens_cache<T>) {
      const uint2 early = widen_float8(__byte_perm(first, 0, 0x3120));
      const uint2 late = widen_float8(__byte_perm(second, 0, 0x3120));
      mma_m16n8k16<Float16>(sums[2 * word], weights, early.x, late.x);
      mma_m16n8k16<Float16>(sums[2 * word + 1], weights, early.y, late.y);
    } else {
      mma_m16n8k16<T>(sums[word], weights, first, second);
    }
  }
};

}  // namespace infer_dist::kernels
