#pragma once

#include "kernels/float8/elements.cuh"
#include "kernels/gemm/fused/norm_prologue.cuh"
#include "kernels/gemm/hopper/block.cuh"

// The Hopper GEMM's prologue for a single row. Every block keeps the whole of x in shared memory, where it
// can apply the RMS norm and quantise to FP8 without separate kernels.

namespace infer_dist::kernels {

// Quantises columns [first, end) to e4m3 in place, and returns the scale, which is that of the whole row. The
// result is not compacted: each run of 16 elements is written to the first half of the 32 bytes that it
// occupied.
//
// No barrier is needed before the call: in the first pass a thread reads only words that it wrote itself.
template <typename T>
__device__ float quantize_gemv_row(T* row, int32_t width, int32_t first, int32_t end,
                                   uint32_t* warp_largest) {
  using Word = Packed<T, word_elements>;
  using Run = Packed<T, 2 * word_elements>;
  uint32_t largest = 0;
#pragma unroll 4
  for (int32_t word = threadIdx.x; word < width / word_elements; word += gemv_norm_threads)
    largest = max(largest, largest_bits_of(Word(reinterpret_cast<const Word*>(row)[word])));
  largest = __reduce_max_sync(all_lanes, largest);
  if (threadIdx.x % warp_size == 0) warp_largest[threadIdx.x / warp_size] = largest;
  named_barrier_sync(GemvRowNorm<T>::barrier, gemv_norm_threads);
#pragma unroll
  for (int warp = 0; warp < gemv_norm_threads / warp_size; ++warp) largest = max(largest, warp_largest[warp]);

  const Float8Divisor divisor(largest);
  constexpr int32_t run = sizeof(Run) / sizeof(T);
#pragma unroll 2
  for (int32_t column = first + threadIdx.x * run; column < end; column += gemv_norm_threads * run)
    divisor.store(reinterpret_cast<uint8_t*>(row + column), Run(*reinterpret_cast<const Run*>(row + column)));
  return divisor.scale();
}

// Brings x into shared memory. Returns its FP8 scale, or 1 if the GEMM is not scaled.
template <typename T, typename Block>
__device__ float load_gemv_row(const Block& block, const KRange<Block::stage_columns>& steps,
                               std::byte* shared) {
  const FusedGemm& gemm = block.arguments.gemm;
  static_assert(Block::consumer_threads == gemv_norm_threads);
  constexpr int32_t stage_elements = Block::stage_columns * Block::packed;
  const int32_t width = gemm.width * Block::packed;
  const GemvRowNorm<T> norm(gemm.norm, width);
  T* row = reinterpret_cast<T*>(shared + block.arguments.layout.x);
  auto* per_warp = reinterpret_cast<float*>(shared + block.arguments.layout.staging);
  // Pad with zeros, since the last stage may extend past the row.
  for (int32_t column = threadIdx.x; column < stage_elements; column += gemv_norm_threads)
    row[width + column] = T{};
  const int32_t first = steps.first * stage_elements;
  const int32_t end = min(first + steps.count * stage_elements, width);
  pdl_trigger_and_wait();
  const T* x = gemm.x.row<T>(0);
  if (gemm.norm.weight != nullptr) {
    norm.apply(x, row, per_warp, blockIdx.x == 0);
  } else {
    // An FP8 scale needs the whole row. Otherwise this block's part of K is enough.
    for (int32_t column = (Block::scaled ? 0 : first) + threadIdx.x * word_elements;
         column < (Block::scaled ? width : end); column += gemv_norm_threads * word_elements) {
      cp_async(shared_address(row + column), x + column, true);
    }
    cp_async_commit();
    cp_async_wait<0>();
  }
  float scale = 1;
  if constexpr (Block::scaled)
    scale = quantize_gemv_row(row, width, first, end, reinterpret_cast<uint32_t*>(per_warp + warp_size));
  fence_async_proxy();
  named_barrier_sync(decltype(norm)::barrier, gemv_norm_threads);
  return scale;
}

}  // namespace infer_dist::kernels
