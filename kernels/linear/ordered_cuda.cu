#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/ptx.cuh"
#include "kernels/linear/fused/output.cuh"
#include "kernels/linear/ordered_cuda.h"

// Grids are tiles of outputs by tiles of rows. Past the matrix's end a tile repeats its last output or row.

namespace infer_dist {
namespace {

constexpr int ordered_tile = 16;  // rows, outputs and columns that a float32 block holds at once

__global__ void __launch_bounds__(ordered_tile* ordered_tile) ordered_float32_kernel(FusedLinear layer) {
  __shared__ float x[ordered_tile][ordered_tile + 1];  // padded against bank conflicts
  __shared__ float weight[ordered_tile][ordered_tile + 1];
  const auto down = static_cast<int32_t>(threadIdx.x / ordered_tile);
  const auto across = static_cast<int32_t>(threadIdx.x % ordered_tile);
  const auto first_output = static_cast<int32_t>(blockIdx.x * ordered_tile);
  const int32_t row = static_cast<int32_t>(blockIdx.y * ordered_tile) + down;
  const float* x_row = layer.x.row<float>(min(row, layer.rows - 1));
  const float* weight_row = layer.weight.row<float>(min(first_output + down, layer.output.outputs - 1));
  await_earlier_kernels();

  float sum = 0;
  for (int32_t first = 0; first < layer.width; first += ordered_tile) {
    const int32_t column = first + across;
    x[down][across] = column < layer.width ? x_row[column] : 0;
    weight[down][across] = column < layer.width ? weight_row[column] : 0;
    __syncthreads();
    for (int i = 0; i < ordered_tile; ++i) sum = fmaf(x[down][i], weight[across][i], sum);
    __syncthreads();
  }

  const int32_t output = first_output + across;
  if (row < layer.rows && output < layer.output.outputs)
    layer.output.y.row<float>(row)[output] = sum + bias_of<float>(layer.output, output);
}

constexpr int ordered_threads = 4 * warp_size;

// A block's warps stand two by two. Each has `OutputTiles` times 16 outputs, and `RowTiles` times 8 rows.
template <int OutputTiles, int RowTiles, int StageColumns>
struct OrderedShape {
  static constexpr int output_tiles = OutputTiles;
  static constexpr int row_tiles = RowTiles;
  static constexpr int outputs = 2 * 16 * OutputTiles;
  static constexpr int rows = 2 * 8 * RowTiles;
  static constexpr int columns = StageColumns;
  static constexpr int stages = 3;
  static constexpr int word = 8;  // elements
  // The weight's rows, and then those of x. They are padded against bank conflicts.
  using Stage = uint16_t[outputs + rows][columns + word];
  using Sums = float[OutputTiles][RowTiles][4];

  static __device__ int warp_output() { return static_cast<int>(threadIdx.x / warp_size % 2 * outputs / 2); }
  static __device__ int warp_row() { return static_cast<int>(threadIdx.x / warp_size / 2 * rows / 2); }
};

// Columns past the width become zeros.
template <typename Shape>
__device__ void fetch_ordered_stage(const FusedLinear& layer, int32_t first_column,
                                    typename Shape::Stage& stage) {
  constexpr int line_words = Shape::columns / Shape::word;
#pragma unroll
  for (int first = 0; first < (Shape::outputs + Shape::rows) * line_words; first += ordered_threads) {
    const int line = (first + static_cast<int>(threadIdx.x)) / line_words;
    const int column = (first + static_cast<int>(threadIdx.x)) % line_words * Shape::word;
    const int32_t output = static_cast<int32_t>(blockIdx.x) * Shape::outputs + line;
    const int32_t row = static_cast<int32_t>(blockIdx.y) * Shape::rows + line - Shape::outputs;
    const uint16_t* source = line < Shape::outputs
                                 ? layer.weight.row<uint16_t>(min(output, layer.output.outputs - 1))
                                 : layer.x.row<uint16_t>(min(row, layer.rows - 1));
    const bool exists = first_column + column < layer.width;
    copy_async(shared_address(&stage[line][column]), source + (exists ? first_column + column : 0), exists);
  }
  commit_copies();
}

template <typename T, typename Shape>
__device__ void multiply_ordered_stage(const typename Shape::Stage& stage, typename Shape::Sums& sums) {
  const auto lane = static_cast<int>(threadIdx.x % warp_size);
#pragma unroll
  for (int column = 0; column < Shape::columns; column += 32) {
    uint32_t weights[Shape::output_tiles][2][4];
#pragma unroll
    for (int i = 0; i < 2 * Shape::output_tiles; ++i) {
      load_matrices(
          weights[i / 2][i % 2],
          shared_address(
              &stage[Shape::warp_output() + i / 2 * 16 + lane % 16][column + i % 2 * 16 + lane / 16 * 8]));
    }
#pragma unroll
    for (int row_tile = 0; row_tile < Shape::row_tiles; ++row_tile) {
      uint32_t x[4];
      load_matrices(
          x,
          shared_address(
              &stage[Shape::outputs + Shape::warp_row() + row_tile * 8 + lane % 8][column + lane / 8 * 8]));
#pragma unroll
      for (int tile = 0; tile < Shape::output_tiles; ++tile) {
        multiply_add<T>(sums[tile][row_tile], weights[tile][0], x[0], x[1]);
        multiply_add<T>(sums[tile][row_tile], weights[tile][1], x[2], x[3]);
      }
    }
  }
}

template <typename T, typename Shape>
__device__ void store_ordered_sums(const FusedLinear& layer, const typename Shape::Sums& sums) {
  const auto lane = static_cast<int>(threadIdx.x % warp_size);
  const int32_t first_output = static_cast<int32_t>(blockIdx.x) * Shape::outputs + Shape::warp_output();
  const int32_t first_row = static_cast<int32_t>(blockIdx.y) * Shape::rows + Shape::warp_row();
#pragma unroll
  for (int i = 0; i < Shape::output_tiles * Shape::row_tiles * 4; ++i) {
    const int tile = i / 4 / Shape::row_tiles;
    const int row_tile = i / 4 % Shape::row_tiles;
    const int32_t output = first_output + tile * 16 + i / 2 % 2 * 8 + lane / 4;
    const int32_t row = first_row + row_tile * 8 + lane % 4 * 2 + i % 2;
    if (output >= layer.output.outputs || row >= layer.rows) continue;
    const float sum = sums[tile][row_tile][i % 4] + bias_of<T>(layer.output, output);
    if (layer.output.kind == LinearOutput::Kind::float32) {
      layer.output.y.row<float>(row)[output] = sum;
    } else {
      layer.output.y.row<T>(row)[output] = static_cast<T>(sum);
    }
  }
}

template <typename T, typename Shape>
__global__ void __launch_bounds__(ordered_threads) ordered_mma_kernel(FusedLinear layer) {
  static_assert((Shape::outputs + Shape::rows) * Shape::columns / Shape::word % ordered_threads == 0);
  __shared__ __align__(16) typename Shape::Stage stages[Shape::stages];
  constexpr int ahead = Shape::stages - 1;
  await_earlier_kernels();
  for (int step = 0; step < ahead; ++step)
    fetch_ordered_stage<Shape>(layer, step * Shape::columns, stages[step]);

  typename Shape::Sums sums = {};
  for (int32_t step = 0; step * Shape::columns < layer.width; ++step) {
    await_copies<ahead - 1>();
    __syncthreads();  // this stage has arrived, and the one before has been read
    fetch_ordered_stage<Shape>(layer, (step + ahead) * Shape::columns,
                               stages[(step + ahead) % Shape::stages]);
    multiply_ordered_stage<T, Shape>(stages[step % Shape::stages], sums);
  }
  await_copies<0>();
  store_ordered_sums<T, Shape>(layer, sums);
}

dim3 ordered_grid(const FusedLinear& layer, int outputs, int rows) {
  return dim3(ceil_div(layer.output.outputs, outputs), ceil_div(layer.rows, rows));
}

template <typename Shape>
void launch_ordered_mma(const FusedLinear& layer, const CudaContext& context) {
  launch_kernel(context,
                layer.dtype == DType::bfloat16 ? ordered_mma_kernel<Bfloat16, Shape>
                                               : ordered_mma_kernel<Float16, Shape>,
                {ordered_grid(layer, Shape::outputs, Shape::rows), ordered_threads}, layer);
}

}  // namespace

void launch_ordered(const FusedLinear& layer, const CudaContext& context) {
  using FewRows = OrderedShape<1, 1, 128>;
  if (layer.dtype == DType::float32) {
    launch_kernel(context, ordered_float32_kernel,
                  {ordered_grid(layer, ordered_tile, ordered_tile), ordered_tile * ordered_tile}, layer);
  } else if (layer.rows <= 2 * FewRows::rows) {
    launch_ordered_mma<FewRows>(layer, context);
  } else {
    launch_ordered_mma<OrderedShape<2, 8, 32>>(layer, context);
  }
}

}  // namespace infer_dist
