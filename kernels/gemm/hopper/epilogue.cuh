#pragma once

#include "kernels/gemm/fused/epilogue.cuh"
#include "kernels/gemm/fused/norm_prologue.cuh"
#include "kernels/gemm/hopper/block.cuh"

namespace infer_dist::kernels {

// A consumer warpgroup's epilogue. With A and B swapped the accumulators are transposed: a thread holds two
// outputs, 8 apart, for two rows in every 8. `take` applies scales and bias, rounds to T and transposes the
// tile through shared memory. `store` then finishes and writes it in rounds of 32 rows, which can overlap the
// next tile's wgmmas.
template <typename T, typename Block>
class TileEpilogue {
 public:
  static constexpr int round_rows = warpgroup_size / 4;
  static constexpr int most_rounds = (Block::rows + round_rows - 1) / round_rows;

  __device__ TileEpilogue(const Block& block, int warpgroup)
      : block_(block), epilogue_(block.arguments.gemm.epilogue), warpgroup_(warpgroup) {}

  // prefetch_for_outputs and prefetch_for_rows run at the start of a tile, and load or prefetch what its
  // epilogue will need. The first reads only weights, so it may run before the PDL wait.
  __device__ void prefetch_for_outputs(int32_t tile_pair, TileRows rows) {
    const int32_t column = column_of(tile_pair);
    biases_[0] = bias_of<T>(epilogue_, column);
    biases_[1] = bias_of<T>(epilogue_, column + 8);
#pragma unroll
    for (int half = 0; half < 2 && Block::scaled; ++half)
      weight_scales_[half] = *block_.weight_scales(rows, min(column + half * 8, epilogue_.outputs - 1));
    if (epilogue_.kind == Epilogue::Kind::rope_append)
      prefetch_l1(epilogue_.frequencies + (first_pair_of(tile_pair) + lane()) % epilogue_.span);
  }

  __device__ void prefetch_for_rows(TileRows rows) {
    scaled_row_ = rows.first;
#pragma unroll
    for (int i = 0; i < own_scales && Block::scaled && !Block::gemv; ++i)
      x_scales_[i] = *block_.x_scales(rows.first + min(i * warpgroup_size + thread(), rows.count - 1));
    if (epilogue_.kind != Epilogue::Kind::rope_append) return;
    const int32_t row = rows.first + min(static_cast<int32_t>(threadIdx.x), rows.count - 1);
    prefetch_l1(epilogue_.positions + row);
    prefetch_l1(epilogue_.cache_rows + row);
  }

  // The column of y that holds this thread's first output. Its second is 8 further.
  __device__ int32_t column_of(int32_t tile_pair) const {
    return epilogue_.first_of(first_pair_of(tile_pair)) + warp() / 2 * epilogue_.span + warp() % 2 * 16 +
           lane() / 4;
  }

  __device__ void set_gemv_scale(float scale) { x_scales_[0] = scale; }

  // Takes over a finished tile's accumulators. The previous tile must have been stored completely.
  __device__ void take(const typename Block::Accumulators& sums, int32_t tile_pair, TileRows rows) {
    if (Block::scaling == Scaling::none && !Block::gathers && epilogue_.kind == Epilogue::Kind::float32)
      return store_float32(sums, column_of(tile_pair), rows);
    first_pair_ = first_pair_of(tile_pair);
    rows_ = rows;
    next_row_ = 0;
    uint32_t first[staged_fragments][2];
    const uint32_t scales = share_x_scales() + (rows.first - scaled_row_ + lane() % 4 * 2) * sizeof(float);
    pack<0, staged_fragments>(first, sums, scales);
    stage<staged_fragments>(first);
    if constexpr (held_fragments > 0) pack<staged_fragments, held_fragments>(held_, sums, scales);
  }

  // Stores up to `rounds` more rounds of the tile that was taken last.
  __device__ void store(int32_t rounds) {
    if (next_row_ >= rows_.count) return;
    const EpiloguePairs<T, word_elements> pairs(epilogue_, first_pair_ + lane() % 4 * word_elements);
#pragma unroll 1
    for (; rounds > 0 && next_row_ < rows_.count; --rounds, next_row_ += round_rows) {
      if (held_fragments > 0 && next_row_ == staged_rows) stage<held_fragments>(held_);
      const int32_t row = next_row_ + warp() * 8 + lane() / 4;
      if (row >= rows_.count) continue;
      pairs.store(
          block_.output_row(rows_.first + row), place_of(epilogue_, rows_.first + row),
          widen_word<T>(load_shared_word(staged_word(row % GemmSmemLayout::most_staged_rows, lane() % 4))),
          widen_word<T>(
              load_shared_word(staged_word(row % GemmSmemLayout::most_staged_rows, lane() % 4 + 4))));
    }
  }

 private:
  static constexpr int staged_rows =
      Block::rows < GemmSmemLayout::most_staged_rows ? Block::rows : GemmSmemLayout::most_staged_rows;
  static constexpr int staged_fragments = staged_rows / 8;
  // Fragments that do not fit the staging buffer wait in registers.
  static constexpr int held_fragments = Block::fragments - staged_fragments;

  static constexpr int own_scales = (Block::rows + warpgroup_size - 1) / warpgroup_size;

  static __device__ int thread() { return static_cast<int>(threadIdx.x % warpgroup_size); }
  static __device__ int lane() { return static_cast<int>(threadIdx.x % warp_size); }
  static __device__ int warp() { return static_cast<int>(threadIdx.x % warpgroup_size / warp_size); }

  __device__ int32_t first_pair_of(int32_t tile_pair) const {
    return tile_pair + warpgroup_ * GemmSmemLayout::warpgroup_pairs;
  }

  __device__ float finish(float sum, int half, float x_scale) const {
    if (!Block::scaled) return sum + biases_[half];
    return __fmaf_rn(__fmul_rn(sum, weight_scales_[half]), x_scale, biases_[half]);
  }

  // `scales` is the shared memory address of the x scale for this thread's first row.
  template <int First, int Fragments>
  __device__ void pack(uint32_t (*packed)[2], const typename Block::Accumulators& sums,
                       uint32_t scales) const {
#pragma unroll
    for (int fragment = First; fragment < First + Fragments; ++fragment) {
      float2 x_scales{x_scales_[0], x_scales_[0]};
      if (Block::scaled && !Block::gemv) x_scales = load_shared_pair(scales + fragment * 8 * sizeof(float));
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        packed[fragment - First][half] = pack_pair<T>(finish(sums[fragment][2 * half], half, x_scales.x),
                                                      finish(sums[fragment][2 * half + 1], half, x_scales.y));
      }
    }
  }

  // Puts the tile's x scales in shared memory, and returns their address. Overwriting the previous tile's
  // scales is safe: every thread has read them, and has passed a warpgroup barrier in `stage` since.
  __device__ uint32_t share_x_scales() const {
    const uint32_t scales =
        block_.base + block_.arguments.layout.x_scales + warpgroup_ * Block::rows * sizeof(float);
    if constexpr (Block::scaled && !Block::gemv) {
#pragma unroll
      for (int i = 0; i < own_scales; ++i) {
        const int row = i * warpgroup_size + thread();
        if (row < Block::rows) store_shared(scales + row * sizeof(float), x_scales_[i]);
      }
      named_barrier_sync(Block::warpgroup_barrier + warpgroup_, warpgroup_size);
    }
    return scales;
  }

  // The address of a 16-byte word in the staging buffer. The swizzle avoids bank conflicts both when writing
  // one word of eight rows and when reading four words of two rows.
  __device__ uint32_t staged_word(uint32_t row, int word) const {
    return block_.base + block_.arguments.layout.staging +
           (warpgroup_ * staged_rows + row) * GemmSmemLayout::slab_row_bytes +
           (word ^ ((row & 1) << 2 | (row >> 1 & 3))) * sizeof(uint4);
  }

  template <int Fragments>
  __device__ void stage(const uint32_t (*packed)[2]) const {
    const uint32_t own = staged_word(lane() % 8, warp() * 2 + lane() / 8 % 2);
    named_barrier_sync(Block::warpgroup_barrier + warpgroup_,
                       warpgroup_size);  // the buffer's previous contents have been read
#pragma unroll
    for (int fragment = 0; fragment < Fragments; ++fragment)
      stmatrix_x2_trans(own + fragment * 8 * GemmSmemLayout::slab_row_bytes, packed[fragment][0],
                        packed[fragment][1]);
    named_barrier_sync(Block::warpgroup_barrier + warpgroup_, warpgroup_size);
  }

  // float32 results need no transpose through shared memory. Eight lanes hold eight adjacent outputs of a
  // row, which fill a 32-byte sector, so they are stored straight from the registers.
  __device__ void store_float32(const typename Block::Accumulators& sums, int32_t column,
                                TileRows rows) const {
    const int32_t own_row = lane() % 4 * 2;
    float* corner = epilogue_.y.row<float>(rows.first + own_row) + column;
#pragma unroll
    for (int i = 0; i < Block::fragments * 4; ++i) {
      const int row = i / 4 * 8 + i % 2;
      const int half = i / 2 % 2;
      if (row < rows.count - own_row && column + half * 8 < epilogue_.outputs)
        store_global(corner + row * epilogue_.y.stride + half * 8, sums[i / 4][i % 4] + biases_[half]);
    }
  }

  const Block& block_;
  const Epilogue& epilogue_;
  int warpgroup_;
  float biases_[2];
  float weight_scales_[2];
  float x_scales_[own_scales] = {};  // for rows scaled_row_ + thread() + 128 * i
  int32_t scaled_row_ = 0;

  // The tile that is being stored.
  int32_t first_pair_ = 0;
  TileRows rows_{0, 0};
  int32_t next_row_ = 0;
  uint32_t held_[held_fragments > 0 ? held_fragments : 1][2] = {};
};

}  // namespace infer_dist::kernels
