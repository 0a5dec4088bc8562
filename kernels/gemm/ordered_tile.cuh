#pragma once

#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/ptx.cuh"

// The main loop of the ordered GEMM, in which a block computes one output tile and sums along K in the same
// order for every tile shape. float32 uses plain FMAs. 16-bit and FP8 types use mma.sync, fed by a
// three-stage cp.async pipeline.
//
// The dense, FP8 and grouped (MoE) kernels share it: the caller supplies the addresses of the tile's rows,
// and stores the results.

namespace infer_dist::kernels {

constexpr int ordered_tile = 16;  // a float32 tile's size along M, N and K

// A float32 block has 16 x 16 threads. A thread loads from row ordered_thread_row() of both x and the weight.
// It computes the result for that row of x and for row ordered_thread_column() of the weight.
__device__ inline int32_t ordered_thread_row() { return static_cast<int32_t>(threadIdx.x / ordered_tile); }
__device__ inline int32_t ordered_thread_column() { return static_cast<int32_t>(threadIdx.x % ordered_tile); }

__device__ inline float ordered_float32_sum(const float* x_row, const float* weight_row, int32_t width) {
  __shared__ float x[ordered_tile][ordered_tile + 1];  // padded against bank conflicts
  __shared__ float weight[ordered_tile][ordered_tile + 1];
  const int32_t down = ordered_thread_row();
  const int32_t across = ordered_thread_column();
  float sum = 0;
  for (int32_t first = 0; first < width; first += ordered_tile) {
    const int32_t column = first + across;
    x[down][across] = column < width ? x_row[column] : 0;
    weight[down][across] = column < width ? weight_row[column] : 0;
    __syncthreads();
    for (int i = 0; i < ordered_tile; ++i) sum = fmaf(x[down][i], weight[across][i], sum);
    __syncthreads();
  }
  return sum;
}

constexpr int ordered_threads = 4 * warp_size;

// The tile of an mma.sync block. Its four warps form a 2 x 2 grid, and each computes 16 * OutputTiles outputs
// for 8 * RowTiles rows. A stage holds `StageColumns` columns of K. A "line" is one row of a stage, from
// either the weight or x.
template <int OutputTiles, int RowTiles, int StageColumns>
struct OrderedShape {
  static constexpr int output_tiles = OutputTiles;
  static constexpr int row_tiles = RowTiles;
  static constexpr int outputs = 2 * 16 * OutputTiles;
  static constexpr int rows = 2 * 8 * RowTiles;
  static constexpr int columns = StageColumns;
  static constexpr int stages = 3;
  static constexpr int word = 8;  // elements in a 16-byte copy
  static constexpr int line_words = columns / word;
  static constexpr int thread_words = (outputs + rows) * line_words / ordered_threads;  // per stage
  static_assert(ordered_threads % line_words == 0 && (outputs + rows) * line_words % ordered_threads == 0);
  // The weight's rows, followed by those of x. Each is padded against bank conflicts.
  using Stage = uint16_t[outputs + rows][columns + word];
  using Accumulators = float[OutputTiles][RowTiles][4];

  static __device__ int warp_output() { return static_cast<int>(threadIdx.x / warp_size % 2 * outputs / 2); }
  static __device__ int warp_row() { return static_cast<int>(threadIdx.x / warp_size / 2 * rows / 2); }
  // The line that this thread's copy number `index` writes to.
  static __device__ int line_of(int index) {
    return (index * ordered_threads + static_cast<int>(threadIdx.x)) / line_words;
  }
};

using FewOrderedRows = OrderedShape<1, 1, 128>;
using ManyOrderedRows = OrderedShape<2, 8, 32>;

// The accumulation policy for 16-bit operands. kernels/float8/scaled_tile.cuh has the one for FP8.
template <typename T>
struct PlainAccumulation {
  static __device__ void multiply(float (&sums)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
    mma_m16n8k16<T>(sums, a, b0, b1);
  }
  // Called after every 32 columns of K, with the accumulators and the number of columns summed so far. FP8
  // applies its block scales here.
  static __device__ void reach(const auto&, int32_t) {}
  static __device__ const auto& totals(const auto& sums) { return sums; }
};

// Starts the copies of one stage. Columns past `width` are filled with zeros.
template <typename Shape>
__device__ void fetch_ordered_stage(const uint16_t* const (&lines)[Shape::thread_words], int32_t first_column,
                                    int32_t width, typename Shape::Stage& stage) {
  const int column = static_cast<int>(threadIdx.x) % Shape::line_words * Shape::word;
  const bool exists = first_column + column < width;
#pragma unroll
  for (int i = 0; i < Shape::thread_words; ++i) {
    cp_async(shared_address(&stage[Shape::line_of(i)][column]),
             lines[i] + (exists ? first_column + column : 0), exists);
  }
  cp_async_commit();
}

template <typename Shape, typename Arithmetic>
__device__ void multiply_ordered_stage(Arithmetic& arithmetic, const typename Shape::Stage& stage,
                                       int32_t first_column, typename Shape::Accumulators& sums) {
  const auto lane = static_cast<int>(threadIdx.x % warp_size);
#pragma unroll
  for (int column = 0; column < Shape::columns; column += 32) {
    uint32_t weights[Shape::output_tiles][2][4];
#pragma unroll
    for (int i = 0; i < 2 * Shape::output_tiles; ++i) {
      ldmatrix_x4(
          weights[i / 2][i % 2],
          shared_address(
              &stage[Shape::warp_output() + i / 2 * 16 + lane % 16][column + i % 2 * 16 + lane / 16 * 8]));
    }
#pragma unroll
    for (int row_tile = 0; row_tile < Shape::row_tiles; ++row_tile) {
      uint32_t x[4];
      ldmatrix_x4(
          x,
          shared_address(
              &stage[Shape::outputs + Shape::warp_row() + row_tile * 8 + lane % 8][column + lane / 8 * 8]));
#pragma unroll
      for (int tile = 0; tile < Shape::output_tiles; ++tile) {
        Arithmetic::multiply(sums[tile][row_tile], weights[tile][0], x[0], x[1]);
        Arithmetic::multiply(sums[tile][row_tile], weights[tile][1], x[2], x[3]);
      }
    }
    arithmetic.reach(sums, first_column + column + 32);
  }
}

// weight_row(i) and x_row(i) return the address of the tile's row i, which must be valid for every i.
// take(output, row, sum, other) receives two results of a row, for outputs `output` and `output + 8` of the
// tile.
template <typename Shape, typename Arithmetic, typename WeightRow, typename XRow, typename Take>
__device__ void multiply_ordered_tile(Arithmetic arithmetic, const WeightRow& weight_row, const XRow& x_row,
                                      int32_t width, const Take& take) {
  __shared__ __align__(16) typename Shape::Stage stages[Shape::stages];
  const uint16_t* lines[Shape::thread_words];
#pragma unroll
  for (int i = 0; i < Shape::thread_words; ++i) {
    const int line = Shape::line_of(i);
    lines[i] = line < Shape::outputs ? weight_row(line) : x_row(line - Shape::outputs);
  }
  constexpr int ahead = Shape::stages - 1;
  for (int step = 0; step < ahead; ++step)
    fetch_ordered_stage<Shape>(lines, step * Shape::columns, width, stages[step]);

  typename Shape::Accumulators sums = {};
  for (int32_t step = 0; step * Shape::columns < width; ++step) {
    cp_async_wait<ahead - 1>();
    __syncthreads();  // this stage has arrived, and every warp has finished with the previous one
    fetch_ordered_stage<Shape>(lines, (step + ahead) * Shape::columns, width,
                               stages[(step + ahead) % Shape::stages]);
    multiply_ordered_stage<Shape>(arithmetic, stages[step % Shape::stages], step * Shape::columns, sums);
  }
  cp_async_wait<0>();

  const typename Shape::Accumulators& totals = arithmetic.totals(sums);
  const auto lane = static_cast<int>(threadIdx.x % warp_size);
#pragma unroll
  for (int i = 0; i < Shape::output_tiles * Shape::row_tiles * 2; ++i) {
    const int tile = i / 2 / Shape::row_tiles;
    const int row_tile = i / 2 % Shape::row_tiles;
    take(Shape::warp_output() + tile * 16 + lane / 4, Shape::warp_row() + row_tile * 8 + lane % 4 * 2 + i % 2,
         totals[tile][row_tile][i % 2], totals[tile][row_tile][2 + i % 2]);
  }
}

}  // namespace infer_dist::kernels
