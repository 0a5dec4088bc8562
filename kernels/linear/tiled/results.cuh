#pragma once

#include "kernels/linear/fused/norm.cuh"
#include "kernels/linear/fused/output.cuh"
#include "kernels/linear/tiled/block.cuh"

namespace infer_dist {

// The way out for a warpgroup's sums. The weight is the tensor cores' first operand, so a thread has two
// outputs, 8 apart, of two in every 8 rows, and shared memory turns them round. They leave in rounds of 32
// rows, which can run while the tensor cores work on the next tile.
template <typename T, typename Block>
class TileResults {
 public:
  static constexpr int round_rows = warpgroup_size / 4;
  static constexpr int most_rounds = (Block::rows + round_rows - 1) / round_rows;

  __device__ TileResults(const Block& block, int group)
      : block_(block), output_(block.arguments.layer.output), group_(group) {}

  // These two ask for what the end of this tile will need. The first needs nothing of the kernels before.
  __device__ void expect_outputs(int32_t tile_pair, TileRows rows) {
    const int32_t column = column_of(tile_pair);
    biases_[0] = bias_of<T>(output_, column);
    biases_[1] = bias_of<T>(output_, column + 8);
#pragma unroll
    for (int half = 0; half < 2 && Block::scaled; ++half)
      weight_scales_[half] = *block_.weight_scales(rows, min(column + half * 8, output_.outputs - 1));
    if (output_.kind == LinearOutput::Kind::rotary_append)
      prefetch_near(output_.frequencies + (first_pair_of(tile_pair) + lane()) % output_.span);
  }

  __device__ void expect_rows(TileRows rows) {
    scaled_row_ = rows.first;
#pragma unroll
    for (int i = 0; i < own_scales && Block::scaled && !Block::lone; ++i)
      x_scales_[i] = *block_.x_scales(rows.first + min(i * warpgroup_size + thread(), rows.count - 1));
    if (output_.kind != LinearOutput::Kind::rotary_append) return;
    const int32_t row = rows.first + min(static_cast<int32_t>(threadIdx.x), rows.count - 1);
    prefetch_near(output_.positions + row);
    prefetch_near(output_.cache_rows + row);
  }

  // Of the thread's first output.
  __device__ int32_t column_of(int32_t tile_pair) const {
    return output_.first_of(first_pair_of(tile_pair)) + warp() / 2 * output_.span + warp() % 2 * 16 +
           lane() / 4;
  }

  __device__ void set_lone_scale(float scale) { x_scales_[0] = scale; }

  // The tile before must have left.
  __device__ void take(const typename Block::Sums& sums, int32_t tile_pair, TileRows rows) {
    if (Block::scaling == Scaling::none && !Block::gathers && output_.kind == LinearOutput::Kind::float32)
      return store_float32(sums, column_of(tile_pair), rows);
    first_pair_ = first_pair_of(tile_pair);
    rows_ = rows;
    next_row_ = 0;
    uint32_t first[staged_octets][2];
    const uint32_t scales = share_x_scales() + (rows.first - scaled_row_ + lane() % 4 * 2) * sizeof(float);
    pack<0, staged_octets>(first, sums, scales);
    stage<staged_octets>(first);
    if constexpr (held_octets > 0) pack<staged_octets, held_octets>(held_, sums, scales);
  }

  __device__ void store(int32_t rounds) {
    if (next_row_ >= rows_.count) return;
    const OutputPairs<T, word_elements> pairs(output_, first_pair_ + lane() % 4 * word_elements);
#pragma unroll 1
    for (; rounds > 0 && next_row_ < rows_.count; --rounds, next_row_ += round_rows) {
      if (held_octets > 0 && next_row_ == staged_rows) stage<held_octets>(held_);
      const int32_t row = next_row_ + warp() * 8 + lane() / 4;
      if (row >= rows_.count) continue;
      pairs.store(
          block_.output_row(rows_.first + row), place_of(output_, rows_.first + row),
          widen_word<T>(load_shared_word(staged_word(row % TiledLayout::most_staged_rows, lane() % 4))),
          widen_word<T>(load_shared_word(staged_word(row % TiledLayout::most_staged_rows, lane() % 4 + 4))));
    }
  }

 private:
  static constexpr int staged_rows =
      Block::rows < TiledLayout::most_staged_rows ? Block::rows : TiledLayout::most_staged_rows;
  static constexpr int staged_octets = staged_rows / 8;
  static constexpr int held_octets = Block::octets - staged_octets;  // wait in registers for their turn

  static constexpr int own_scales = (Block::rows + warpgroup_size - 1) / warpgroup_size;

  static __device__ int thread() { return static_cast<int>(threadIdx.x % warpgroup_size); }
  static __device__ int lane() { return static_cast<int>(threadIdx.x % warp_size); }
  static __device__ int warp() { return static_cast<int>(threadIdx.x % warpgroup_size / warp_size); }

  __device__ int32_t first_pair_of(int32_t tile_pair) const {
    return tile_pair + group_ * TiledLayout::group_pairs;
  }

  __device__ float finish(float sum, int half, float x_scale) const {
    if (!Block::scaled) return sum + biases_[half];
    return __fmaf_rn(__fmul_rn(sum, weight_scales_[half]), x_scale, biases_[half]);
  }

  // `scales` is where the thread's first is in shared memory.
  template <int First, int Octets>
  __device__ void pack(uint32_t (*packed)[2], const typename Block::Sums& sums, uint32_t scales) const {
#pragma unroll
    for (int octet = First; octet < First + Octets; ++octet) {
      float2 x_scales{x_scales_[0], x_scales_[0]};
      if (Block::scaled && !Block::lone) x_scales = load_shared_pair(scales + octet * 8 * sizeof(float));
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        packed[octet - First][half] = pack_pair<T>(finish(sums[octet][2 * half], half, x_scales.x),
                                                   finish(sums[octet][2 * half + 1], half, x_scales.y));
      }
    }
  }

  // Returns where they lie. Those of the tile before were read before its results were staged.
  __device__ uint32_t share_x_scales() const {
    const uint32_t scales =
        block_.base + block_.arguments.layout.x_scales + group_ * Block::rows * sizeof(float);
    if constexpr (Block::scaled && !Block::lone) {
#pragma unroll
      for (int i = 0; i < own_scales; ++i) {
        const int row = i * warpgroup_size + thread();
        if (row < Block::rows) store_shared(scales + row * sizeof(float), x_scales_[i]);
      }
      meet_at(Block::group_barrier + group_, warpgroup_size);
    }
    return scales;
  }

  // Neither a word of eight rows nor four words of two rows share a bank.
  __device__ uint32_t staged_word(uint32_t row, int word) const {
    return block_.base + block_.arguments.layout.staging +
           (group_ * staged_rows + row) * TiledLayout::slab_row_bytes +
           (word ^ ((row & 1) << 2 | (row >> 1 & 3))) * sizeof(uint4);
  }

  template <int Octets>
  __device__ void stage(const uint32_t (*packed)[2]) const {
    const uint32_t own = staged_word(lane() % 8, warp() * 2 + lane() / 8 % 2);
    meet_at(Block::group_barrier + group_, warpgroup_size);  // what was staged before has been read
#pragma unroll
    for (int octet = 0; octet < Octets; ++octet)
      store_matrices_transposed(own + octet * 8 * TiledLayout::slab_row_bytes, packed[octet][0],
                                packed[octet][1]);
    meet_at(Block::group_barrier + group_, warpgroup_size);
  }

  // Eight lanes fill a sector, so these go out as they lie.
  __device__ void store_float32(const typename Block::Sums& sums, int32_t column, TileRows rows) const {
    const int32_t own_row = lane() % 4 * 2;
    float* corner = output_.y.row<float>(rows.first + own_row) + column;
#pragma unroll
    for (int i = 0; i < Block::octets * 4; ++i) {
      const int row = i / 4 * 8 + i % 2;
      const int half = i / 2 % 2;
      if (row < rows.count - own_row && column + half * 8 < output_.outputs)
        store_global(corner + row * output_.y.stride + half * 8, sums[i / 4][i % 4] + biases_[half]);
    }
  }

  const Block& block_;
  const LinearOutput& output_;
  int group_;
  float biases_[2];
  float weight_scales_[2];
  float x_scales_[own_scales] = {};  // of every 128th row from `scaled_row_` + thread() on
  int32_t scaled_row_ = 0;

  // Of the tile that is leaving.
  int32_t first_pair_ = 0;
  TileRows rows_{0, 0};
  int32_t next_row_ = 0;
  uint32_t held_[held_octets > 0 ? held_octets : 1][2] = {};
};

}  // namespace infer_dist
