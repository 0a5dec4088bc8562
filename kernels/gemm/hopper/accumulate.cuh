#pragma once

#include "core/ir/quant_scheme.h"
#include "kernels/gemm/hopper/block.cuh"

// The two ways in which a consumer warpgroup accumulates one stage. In both, `Rows` is how many of the tile's
// rows to compute, and `column` is the stage's first column of K.

namespace infer_dist::kernels {

// Issues and commits the wgmmas for slabs [first, end) of a stage. Unless `adds`, they overwrite `sums`.
template <typename T, int Rows, typename Block>
__device__ void issue_wgmmas(const Block& block, typename Block::Accumulators& sums, int warpgroup,
                             uint32_t stage, int32_t column, int first, int end, bool adds) {
  using Element = std::conditional_t<Block::packed == 2, Float8, T>;
  const WgmmaOperand a(block.weight_stage(stage) + warpgroup * GemmSmemLayout::warpgroup_slab_bytes, 0);
  const WgmmaOperand b(block.x_stage(stage), 0);
  const uint32_t row = block.x_stage(0) + column * Block::packed * sizeof(T);
  wgmma_fence();
#pragma unroll
  for (int slab = first; slab < end; ++slab) {
#pragma unroll
    for (int bytes = 0; bytes < GemmSmemLayout::slab_row_bytes; bytes += 32) {
      wgmma_ss<Element, Rows>(
          sums, a.descriptor(slab * Block::weight_slab_bytes + bytes),
          Block::gemv
              ? gemv_row_descriptor(row + (slab * GemmSmemLayout::slab_row_bytes + bytes) * Block::packed,
                                    16 * Block::packed)
              : b.descriptor(slab * Block::x_slab_bytes + bytes),
          bytes > 0 || slab > first || adds);
    }
  }
  wgmma_commit();
}

// Accumulates all of K in the tensor cores. `add` returns while its wgmmas are still running.
template <typename T, typename Block>
class RunningAccumulation {
 public:
  __device__ RunningAccumulation(const Block& block, int warpgroup) : block_(block), warpgroup_(warpgroup) {}

  __device__ void begin(typename Block::Accumulators&, TileRows, int32_t /*output*/, int32_t /*column*/) {}

  template <int Rows>
  __device__ void add(typename Block::Accumulators& sums, uint32_t stage, int32_t column, bool is_first) {
    issue_wgmmas<T, Rows>(block_, sums, warpgroup_, stage, column, 0, Block::slabs, !is_first);
  }

 private:
  const Block& block_;
  int warpgroup_;
};

// For FP8 with block scales, where one block of K is one slab. Each slab is multiplied into fresh
// accumulators, which are then scaled and added in float32. A thread loads the scales of its two outputs and
// of one row of x, one slab ahead. The warpgroup shares the rows' scales through shared memory.
template <typename T, typename Block>
class BlockwiseAccumulation {
 public:
  static_assert(fp8_block_size == GemmSmemLayout::slab_row_bytes && Block::rows <= warpgroup_size);

  __device__ BlockwiseAccumulation(const Block& block, int warpgroup)
      : block_(block), warpgroup_(warpgroup) {}

  // `output` is this thread's first output column.
  __device__ void begin(typename Block::Accumulators& sums, TileRows rows, int32_t output, int32_t column) {
    const int32_t last_output = block_.arguments.gemm.epilogue.outputs - 1;
    sources_[0] = block_.weight_scales(rows, min(output, last_output));
    sources_[1] = block_.weight_scales(rows, min(output + 8, last_output));
    sources_[2] = block_.x_scales(rows.first + min(thread(), rows.count - 1));
    fetch(column / GemmSmemLayout::slab_columns);
#pragma unroll
    for (int i = 0; i < Block::fragments * 4; ++i) sums[i / 4][i % 4] = 0;
  }

  template <int Rows>
  __device__ void add(typename Block::Accumulators& sums, uint32_t stage, int32_t column, bool /*is_first*/) {
#pragma unroll
    for (int slab = 0; slab < Block::slabs; ++slab) {
      typename Block::Accumulators part;
      issue_wgmmas<T, Rows>(block_, part, warpgroup_, stage, column, slab, slab + 1, false);
      // The scales are double-buffered, so one barrier for each slab is enough.
      buffer_ ^= 1;
      const uint32_t shared = block_.base + block_.arguments.layout.x_scales +
                              (warpgroup_ * 2 + buffer_) * Block::rows * sizeof(float);
      if (thread() < Rows) store_shared(shared + thread() * sizeof(float), fetched_[2]);
      const float weight_scales[2] = {fetched_[0], fetched_[1]};
      fetch(column / GemmSmemLayout::slab_columns + slab + 1);
      named_barrier_sync(Block::warpgroup_barrier + warpgroup_, warpgroup_size);
      wgmma_wait<0>();
      fence_registers(reinterpret_cast<float(&)[Rows / 8][4]>(part));
#pragma unroll
      for (int fragment = 0; fragment < Rows / 8; ++fragment) {
        const float2 x_scales = load_shared_pair(shared + (fragment * 8 + thread() % 4 * 2) * sizeof(float));
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          sums[fragment][i] = __fmaf_rn(__fmul_rn(part[fragment][i], weight_scales[i / 2]),
                                        i % 2 == 0 ? x_scales.x : x_scales.y, sums[fragment][i]);
        }
      }
    }
  }

 private:
  static __device__ int thread() { return static_cast<int>(threadIdx.x % warpgroup_size); }

  // Loads the scales of slab `index`. A slab past the end of K holds zeros, so any finite scale does, and it
  // gets those of the last real slab.
  __device__ void fetch(int32_t index) {
    constexpr int32_t sector = 8;
    const int32_t last = block_.arguments.gemm.scales.blocks - 1;
#pragma unroll
    for (int i = 0; i < 3; ++i) {
      fetched_[i] = sources_[i][min(index, last)];
      if (index % (sector / 2) == 0) prefetch_l1(sources_[i] + min(index + sector, last));
    }
  }

  const Block& block_;
  int warpgroup_;
  int buffer_ = 0;
  const float* sources_[3];
  float fetched_[3];
};

}  // namespace infer_dist::kernels
