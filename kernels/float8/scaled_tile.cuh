#pragma once

#include "core/ir/quant_scheme.h"
#include "kernels/float8/elements.cuh"
#include "kernels/gemm/ordered_tile.cuh"

// FP8 support for the ordered GEMM (kernels/gemm/ordered_tile.cuh), on any GPU. Elements are converted to
// float16 in registers, so every product is exact and the sums have float32's precision.

namespace infer_dist::kernels {

// Two e4m3 elements, which the GEMM's loads treat as one 16-bit element.
struct Float8Pair {
  uint16_t bits;
};

inline Rows<Float8Pair> pairs_of(MatrixView elements) {
  elements.stride /= 2;
  return Rows<Float8Pair>(elements);
}

// The accumulation policy for FP8. weight_scales(i) and x_scales(i) return the scales of the tile's row i,
// one for each of the `blocks` blocks of K.
template <typename Shape, typename WeightScales, typename XScales>
class ScaledAccumulation {
 public:
  __device__ ScaledAccumulation(int32_t blocks, const WeightScales& weight_scales, const XScales& x_scales)
      : blocks_(blocks), weight_scales_(weight_scales), x_scales_(x_scales) {}

  // Multiplies the even bytes and then the odd ones. Permuting K is harmless, since both operands get the
  // same order.
  static __device__ void multiply(float (&sums)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
#pragma unroll
    for (int shift = 8; shift >= 0; shift -= 8) {
      const auto widen = [&](uint32_t bytes) { return odd_bytes_as_float16(bytes << shift); };
      mma_m16n8k16<Float16>(sums, {widen(a[0]), widen(a[1]), widen(a[2]), widen(a[3])}, widen(b0), widen(b1));
    }
  }

  __device__ void reach(typename Shape::Accumulators& sums, int32_t pairs) {
    constexpr int block_pairs = fp8_block_size / 2;
    if (blocks_ > 1 && pairs % block_pairs == 0 && pairs <= blocks_ * block_pairs)
      fold(sums, pairs / block_pairs - 1);
  }

  __device__ const typename Shape::Accumulators& totals(typename Shape::Accumulators& sums) {
    if (blocks_ == 1) fold(sums, 0);
    return totals_;
  }

 private:
  // Scales a block's sums into the totals. 2^16 undoes the two divisions by 256 in odd_bytes_as_float16.
  __device__ void fold(typename Shape::Accumulators& sums, int32_t block) {
    const auto lane = static_cast<int>(threadIdx.x % warp_size);
#pragma unroll
    for (int i = 0; i < Shape::output_tiles * Shape::row_tiles * 4; ++i) {
      const int tile = i / 4 / Shape::row_tiles;
      const int row_tile = i / 4 % Shape::row_tiles;
      const int row = Shape::warp_row() + row_tile * 8 + lane % 4 * 2 + i % 2;
      const int output = Shape::warp_output() + tile * 16 + lane / 4 + i % 4 / 2 * 8;
      const float scale = __fmul_rn(x_scales_(row)[block], weight_scales_(output)[block]);
      float& total = totals_[tile][row_tile][i % 4];
      total = __fmaf_rn(sums[tile][row_tile][i % 4] * 0x1p16F, scale, total);
      sums[tile][row_tile][i % 4] = 0;
    }
  }

  int32_t blocks_;
  WeightScales weight_scales_;
  XScales x_scales_;
  typename Shape::Accumulators totals_ = {};
};

template <typename Shape, typename WeightScales, typename XScales>
__device__ auto scaled_accumulation(int32_t blocks, const WeightScales& weight_scales,
                                    const XScales& x_scales) {
  return ScaledAccumulation<Shape, WeightScales, XScales>(blocks, weight_scales, x_scales);
}

}  // namespace infer_dist::kernels
