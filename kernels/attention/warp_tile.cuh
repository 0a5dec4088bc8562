#pragma once

#include "kernels/attention/arguments.cuh"
#include "kernels/cuda/ptx.cuh"
#include "kernels/cuda/reduce.cuh"

// What one warp does in both tensor-core kernels: fetch keys, and attend to them from 16 query rows.

namespace infer_dist {

// Keys move in chunks, which never cross a page.
constexpr int chunk_keys = 16;
constexpr int chunks_in_block = attention_kv_block / chunk_keys;

// Keys or values in shared memory, a row each. Within a row the 16-byte words are permuted by the row's
// number, so that the same word of eight rows lies in eight different banks.
template <int HeadSize>
struct SharedKeys {
  static constexpr int row_bytes = HeadSize * 2;
  static constexpr int row_words = row_bytes / 16;
  static constexpr int chunk_bytes = chunk_keys * row_bytes;

  uint32_t base;

  __device__ uint32_t word(int row, int index) const {
    return base + row * row_bytes + (index ^ (row % 8)) * 16;
  }

  // Starts the warp's copy of a chunk. Rows from `valid` on become zeros: unused slots may hold NaN.
  template <typename T>
  __device__ void fetch_chunk(const T* source, int valid) const {
    const int lane = threadIdx.x % warp_size;
#pragma unroll
    for (int first = 0; first < chunk_keys * row_words; first += warp_size) {
      const int row = (first + lane) / row_words;
      copy_async(word(row, lane % row_words), source + (first + lane) * 8, row < valid);
    }
  }
};

// Walks one chunk of each block of an item's keys. The lanes look up 32 pages at a time.
class ChunkCursor {
 public:
  __device__ ChunkCursor(const AttentionArguments& arguments, const AttentionItem& item, KeyRange keys,
                         int chunk)
      : pages_(arguments.page_table[item.table_row]),
        kv_head_(item.kv_head),
        position_(keys.begin + chunk * chunk_keys),
        end_(keys.end) {}

  struct Chunk {
    int64_t offset;  // in a cache
    int32_t valid;   // how many keys exist from here on; none when zero or less
  };

  __device__ Chunk next(const AttentionArguments& arguments) {
    if (taken_ % warp_size == 0) {
      const int32_t ahead = position_ + static_cast<int32_t>(threadIdx.x % warp_size) * attention_kv_block;
      page_ = ahead < end_ ? pages_[ahead >> arguments.page_shift] : 0;
    }
    const int32_t page = __shfl_sync(all_lanes, page_, taken_ % warp_size);
    const Chunk chunk{arguments.cache_offset(page, kv_head_, position_), end_ - position_};
    position_ += attention_kv_block;
    ++taken_;
    return chunk;
  }

 private:
  const int32_t* pages_;
  int32_t kv_head_;
  int32_t position_;
  int32_t end_;
  int32_t taken_ = 0;
  int32_t page_ = 0;
};

// A lane holds its share of two rows: lane / 4 and the one 8 below, its "halves".
template <typename T, int HeadSize>
struct WarpTile {
  uint32_t q[HeadSize / 16][4];
  float out[HeadSize / 8][4] = {};  // not normalised
  float largest[2] = {-INFINITY, -INFINITY};
  float mass[2] = {0, 0};  // of this lane's keys only
  int32_t first_key[2];
  int32_t last_key[2];
  // Keys from `open_begin` up to `open_end` are masked in no row; those from `seen_end` on, in all.
  int32_t open_begin;
  int32_t open_end;
  int32_t seen_end;

  // Rows past the tile's end repeat its last, and are not stored.
  __device__ WarpTile(const AttentionArguments& arguments, const AttentionItem& item, int32_t kv_length,
                      int first_row) {
    const int lane = threadIdx.x % warp_size;
    const auto clamped = [&](int row) { return min(first_row + row, item.tile.rows - 1); };
    const auto last_of = [&](int row) { return query_position(item, kv_length, clamped(row)); };
    const auto first_of = [&](int row) {
      return arguments.window > 0 ? last_of(row) - arguments.window + 1 : 0;
    };
    open_begin = first_of(15);
    open_end = last_of(0) + 1;
    seen_end = last_of(15) + 1;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int row = lane / 4 + 8 * half;
      first_key[half] = first_of(row);
      last_key[half] = last_of(row);
      const auto* pairs =
          reinterpret_cast<const uint32_t*>(arguments.query_row<T>(item.tile, clamped(row))) + lane % 4;
#pragma unroll
      for (int step = 0; step < HeadSize / 16; ++step) {
        q[step][half] = pairs[step * 8];
        q[step][half + 2] = pairs[step * 8 + 4];
      }
    }
  }

  // Takes in `Keys` keys from `position` on. Items end at whole blocks or after the last query, so the
  // causal mask also keeps out whatever lies past an item's end.
  template <int Keys>
  __device__ void attend(SharedKeys<HeadSize> keys, SharedKeys<HeadSize> values, int32_t position,
                         float scale_log2) {
    float scores[Keys / 8][4] = {};
    score(scores, keys);
    if (position < open_begin || position + Keys > open_end) mask(scores, position);
    exponentiate(scores, scale_log2);
    accumulate(scores, values);
  }

  __device__ float row_mass(int half) const { return reduce_lanes<4>(mass[half], Sum()); }

 private:
  template <int Tiles>
  __device__ void score(float (&scores)[Tiles][4], SharedKeys<HeadSize> keys) const {
    const int lane = threadIdx.x % warp_size;
#pragma unroll
    for (int step = 0; step < HeadSize / 16; ++step) {
#pragma unroll
      for (int tile = 0; tile < Tiles; tile += 2) {
        uint32_t k[4];
        load_matrices(k, keys.word(tile * 8 + lane / 16 * 8 + lane % 8, step * 2 + lane / 8 % 2));
        multiply_add<T>(scores[tile], q[step], k[0], k[1]);
        multiply_add<T>(scores[tile + 1], q[step], k[2], k[3]);
      }
    }
  }

  template <int Tiles>
  __device__ void mask(float (&scores)[Tiles][4], int32_t position) const {
    const int32_t first = position + static_cast<int32_t>(threadIdx.x % 4) * 2;
#pragma unroll
    for (int tile = 0; tile < Tiles; ++tile) {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const int32_t key = first + tile * 8 + i % 2;
        if (key < first_key[i / 2] || key > last_key[i / 2]) scores[tile][i] = -INFINITY;
      }
    }
  }

  // Turns scores into weights, and rescales what has been summed to the new largest score.
  template <int Tiles>
  __device__ void exponentiate(float (&scores)[Tiles][4], float scale_log2) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      float top = -INFINITY;
#pragma unroll
      for (auto& tile : scores) top = fmaxf(top, fmaxf(tile[2 * half], tile[2 * half + 1]));
      top = fmaxf(largest[half], reduce_lanes<4>(top, Largest()) * scale_log2);
      const float base = top == -INFINITY ? 0 : top;
      const float kept = fast_exp2(largest[half] - base);
      largest[half] = top;
      mass[half] *= kept;
#pragma unroll
      for (int i = 2 * half; i < 2 * half + 2; ++i) {
#pragma unroll
        for (auto& tile : scores) mass[half] += tile[i] = fast_exp2(fmaf(tile[i], scale_log2, -base));
#pragma unroll
        for (auto& tile : out) tile[i] *= kept;
      }
    }
  }

  template <int Tiles>
  __device__ void accumulate(const float (&weights)[Tiles][4], SharedKeys<HeadSize> values) {
    const int lane = threadIdx.x % warp_size;
#pragma unroll
    for (int tile = 0; tile < Tiles; tile += 2) {
      const uint32_t p[4] = {pack_pair<T>(weights[tile][0], weights[tile][1]),
                             pack_pair<T>(weights[tile][2], weights[tile][3]),
                             pack_pair<T>(weights[tile + 1][0], weights[tile + 1][1]),
                             pack_pair<T>(weights[tile + 1][2], weights[tile + 1][3])};
#pragma unroll
      for (int word = 0; word < HeadSize / 8; word += 2) {
        uint32_t v[4];
        load_matrices_transposed(v, values.word(tile * 8 + lane % 16, word + lane / 16));
        multiply_add<T>(out[word], p, v[0], v[1]);
        multiply_add<T>(out[word + 1], p, v[2], v[3]);
      }
    }
  }
};

}  // namespace infer_dist
