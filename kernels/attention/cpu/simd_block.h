#pragma once

#include "kernels/cpu/instruction_set.h"
#include "kernels/cpu/simd.h"
#include "kernels/gemm/linear_simd_cpu.h"

// The SIMD loops of CPU attention, for one block of keys: Q K^T, the online softmax, and P V. A masked key
// adds an exact zero, so a row's bits do not depend on the other rows of its tile.

namespace infer_dist::kernels {

template <typename S, int rows>
[[gnu::noinline]] void score_keys(const AttentionBlock& block, int64_t first_row) {
  // The first tile of rows also prefetches each key's value.
  const uintptr_t ahead = first_row > 0 ? 0
                                        : reinterpret_cast<uintptr_t>(block.values[0]) -
                                              reinterpret_cast<uintptr_t>(block.keys[0]);
  for (int32_t key = block.present.begin / 4 * 4; key < block.present.end; key += 4) {
    float* scores = block.scores + first_row * cpu_block_keys + key;
    dot_tile<S, rows>(block.queries + first_row * block.query_stride, block.query_stride, block.keys + key,
                      block.head_size, ahead, [&](int row, FourFloats dots) {
                        __builtin_memcpy(scores + row * cpu_block_keys, &dots, sizeof dots);
                      });
  }
}

// Turns a row's scores into exp(score - largest), and rescales its running sums if the maximum has grown.
template <typename S>
[[gnu::noinline]] void weigh_scores(const AttentionBlock& block, int64_t row) {
  float* scores = block.scores + row * cpu_block_keys;
  for (int32_t key = 0; key < block.visible[row].begin; ++key) scores[key] = -simd_infinity;
  for (int32_t key = block.visible[row].end; key < cpu_block_keys; ++key) scores[key] = -simd_infinity;

  auto best = S::splat(block.largest[row]);
  for (int32_t key = 0; key < cpu_block_keys; key += S::lanes) best = S::larger(S::load(scores + key), best);
  const float largest = S::largest(best);
  if (largest > block.largest[row]) {
    const auto shrink = S::exp(S::splat(block.largest[row] - largest));
    float* weighted = block.weighted + row * block.value_stride;
    for (int64_t at = 0; at < block.value_size; at += S::lanes)
      S::store(weighted + at, S::load(weighted + at) * shrink);
    block.total[row] *= shrink[0];
    block.largest[row] = largest;
  }

  typename S::Floats total = {};
  for (int32_t key = 0; key < cpu_block_keys; key += S::lanes) {
    const auto weights = S::exp(S::load(scores + key) - largest);
    S::store(scores + key, weights);
    total += weights;
  }
  block.total[row] += S::sum(total);
}

// Accumulates P V for `rows` rows and `vectors` SIMD vectors of the head, from element `at` on.
template <typename S, int rows, int vectors>
[[gnu::noinline]] void add_values(const AttentionBlock& block, int64_t first_row, int64_t at) {
  using Floats = typename S::Floats;
  const int64_t stride = block.value_stride;
  float* weighted = block.weighted + first_row * stride + at;
  const float* scores = block.scores + first_row * cpu_block_keys;
  Floats sums[rows][vectors];
#pragma GCC unroll 32
  for (int i = 0; i < rows * vectors; ++i) {
    sums[i / vectors][i % vectors] = S::load(weighted + i / vectors * stride + i % vectors * S::lanes);
  }
  for (int32_t key = block.present.begin; key < block.present.end; ++key) {
    const float* value = block.values[key] + at;
    Floats weights[rows];
    for (int row = 0; row < rows; ++row) weights[row] = S::splat(scores[row * cpu_block_keys + key]);
    for (int i = 0; i < vectors; ++i) {
      const Floats part = vectors > 1 ? S::load(value + i * S::lanes) : S::load(value, block.value_size - at);
      for (int row = 0; row < rows; ++row) sums[row][i] = S::multiply_add(weights[row], part, sums[row][i]);
    }
  }
#pragma GCC unroll 32
  for (int i = 0; i < rows * vectors; ++i) {
    S::store(weighted + i / vectors * stride + i % vectors * S::lanes, sums[i / vectors][i % vectors]);
  }
}

template <typename S>
void simd_score_keys(const AttentionBlock& block) {
  S::for_row_tiles(block.rows, [&]<int rows>(int64_t first_row) { score_keys<S, rows>(block, first_row); });
}

template <typename S>
void simd_weigh_scores(const AttentionBlock& block) {
  for (int64_t row = 0; row < block.rows; ++row) weigh_scores<S>(block, row);
}

template <typename S>
void simd_add_values(const AttentionBlock& block) {
  S::for_row_tiles(block.rows, [&]<int rows>(int64_t first_row) {
    int64_t at = 0;
    for (; at + 4 * S::lanes <= block.value_size; at += 4 * S::lanes)
      add_values<S, rows, 4>(block, first_row, at);
    for (; at < block.value_size; at += S::lanes) add_values<S, rows, 1>(block, first_row, at);
  });
}

}  // namespace infer_dist::kernels
