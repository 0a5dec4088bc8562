#pragma once

#include "kernels/cpu/instruction_set.h"
#include "kernels/cpu/simd.h"

// The CPU GEMM's inner loops. Each output element has its own vector accumulator, which runs along K and is
// summed horizontally at the end. So weights need no repacking, and a result has the same bits in any tile.

namespace infer_dist::kernels {

// The micro-kernel: calls take(row, dots) with the dot products of each of `rows` rows of x with the `four`
// vectors. Unless `ahead` is 0, it prefetches the memory that many bytes past each of the four.
template <typename S, int rows, typename Element, typename Take>
[[gnu::always_inline]] inline void dot_tile(const float* x, int64_t x_stride, const Element* const* four,
                                            int64_t depth, uintptr_t ahead, const Take& take) {
  using Floats = typename S::Floats;
  Floats sums[rows][4] = {};
  const auto step = [&](int64_t at, const auto& load) __attribute__((always_inline)) {
    Floats inputs[rows];
    for (int row = 0; row < rows; ++row) inputs[row] = load(x + row * x_stride + at);
    for (int column = 0; column < 4; ++column) {
      const Floats other = load(four[column] + at);
      for (int row = 0; row < rows; ++row) {
        sums[row][column] = S::multiply_add(inputs[row], other, sums[row][column]);
      }
    }
  };
  const int64_t whole = depth / S::lanes * S::lanes;
  // The tail goes first: its partial loads are function calls, which would spill live accumulators.
  if (whole < depth) step(whole, [&](const auto* from) { return S::load(from, depth - whole); });
  for (int64_t at = 0; at < whole; at += S::lanes) {
    if (ahead != 0 && at * sizeof(Element) % 64 == 0) {
      for (int column = 0; column < 4; ++column) {
        // Computed as an integer, since a pointer past the end of the array would be undefined behaviour.
        const uintptr_t address = reinterpret_cast<uintptr_t>(four[column] + at) + ahead;
        __builtin_prefetch(reinterpret_cast<void*>(address), 0, 2);  // NOLINT(performance-no-int-to-ptr)
      }
    }
    step(at, [](const auto* from) { return S::load(from); });
  }
#pragma GCC unroll 8
  for (int row = 0; row < rows; ++row)
    take(row, S::sums(sums[row][0], sums[row][1], sums[row][2], sums[row][3]));
}

// Accumulates a tile of `rows` rows by up to four outputs. `weight` points at the first output's row.
template <typename S, int rows, typename Weight>
[[gnu::noinline]] void linear_tile(const LinearBlock& block, const float* x, const Weight* weight,
                                   int64_t weight_stride, int64_t outputs, int64_t depth, uintptr_t ahead,
                                   float* sums) {
  const Weight* four[4];
  for (int column = 0; column < 4; ++column)
    four[column] = weight + S::least(column, outputs - 1) * weight_stride;
  FourFloats products[rows];
  dot_tile<S, rows>(x, block.x_stride, four, depth, ahead,
                    [&](int row, FourFloats dots) { products[row] = dots; });
  for (int row = 0; row < rows; ++row) {
    float* to = sums + row * block.sums_stride;
    if (outputs >= 4) {
      FourFloats before;
      __builtin_memcpy(&before, to, sizeof before);
      before += products[row];
      __builtin_memcpy(to, &before, sizeof before);
    } else {
      for (int column = 0; column < outputs; ++column) to[column] += products[row][column];
    }
  }
}

// For few rows, where the GEMM is memory-bound: reads the weight once, in storage order.
template <typename S, typename Weight>
void linear_streamed(const LinearBlock& block, const Weight* weight) {
  constexpr int64_t outputs_ahead = 8;  // prefetch two tiles ahead
  const uintptr_t ahead = outputs_ahead * block.weight_stride * sizeof(Weight);
  for (int64_t output = 0; output < block.outputs; output += 4) {
    for (int64_t at = 0; at < block.depth; at += linear_depth_block) {
      S::for_row_tiles(block.rows, [&]<int rows>(int64_t row) {
        linear_tile<S, rows>(block, block.x + row * block.x_stride + at,
                             weight + output * block.weight_stride + at, block.weight_stride,
                             block.outputs - output, S::least(linear_depth_block, block.depth - at),
                             row == 0 ? ahead : 0, block.sums + row * block.sums_stride + output);
      });
    }
  }
}

// For many rows: converts the weight to float32 a panel at a time. A tile of x stays in L1 while it is
// multiplied by the whole panel.
template <typename S, typename Weight>
void linear_in_panels(const LinearBlock& block, const Weight* weight) {
  for (int64_t first = 0; first < block.outputs; first += linear_panel_outputs) {
    const int64_t outputs = S::least(linear_panel_outputs, block.outputs - first);
    for (int64_t at = 0; at < block.depth; at += linear_depth_block) {
      const int64_t depth = S::least(linear_depth_block, block.depth - at);
      for (int64_t output = 0; output < outputs; ++output) {
        const Weight* from = weight + (first + output) * block.weight_stride + at;
        for (int64_t i = 0; i < depth; i += S::lanes) {
          S::store(block.panel + output * linear_depth_block + i, S::load(from + i, depth - i));
        }
      }
      S::for_row_tiles(block.rows, [&]<int rows>(int64_t row) {
        for (int64_t output = 0; output < outputs; output += 4) {
          linear_tile<S, rows, float>(block, block.x + row * block.x_stride + at,
                                      block.panel + output * linear_depth_block, linear_depth_block,
                                      outputs - output, depth, 0,
                                      block.sums + row * block.sums_stride + first + output);
        }
      });
    }
  }
}

template <typename S>
void simd_linear(const LinearBlock& block) {
  const auto run = [&](const auto* weight) {
    block.rows <= linear_streamed_rows ? linear_streamed<S>(block, weight)
                                       : linear_in_panels<S>(block, weight);
  };
  switch (block.weight_dtype) {
    case DType::bfloat16: return run(static_cast<const Bfloat16*>(block.weight));
    case DType::float16: return run(static_cast<const Float16*>(block.weight));
    case DType::float8_e4m3: return run(static_cast<const Float8*>(block.weight));
    default: return run(static_cast<const float*>(block.weight));
  }
}

}  // namespace infer_dist::kernels
