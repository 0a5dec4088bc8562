#pragma once

#include "kernels/linear/fused/norm.cuh"
#include "kernels/linear/fused/output.cuh"

// A block takes groups of the weight's rows, one after another, and its warps take turns along them. The
// weight goes from global memory straight into the tensor cores' A registers, and x into B. A lane loads 8
// consecutive elements where the instruction expects scattered pairs; both operands are permuted alike, so
// the sum is the same. Loads run two turns ahead, also into the next group, so they never pause for a group's
// results.

namespace infer_dist {

constexpr int streaming_warps = 8;
constexpr int streaming_threads = streaming_warps * warp_size;

struct StreamingArguments : FusedLinear {
  int32_t groups = 0;
};

// A group is `Tiles` tiles of the weight, for `RowTiles` tiles of x. With a `Fold` of 2, two neighbouring
// rows of the instruction hold two parts of one true row. That halves the rows of a tile, and a load then
// covers whole lines of 128 bytes, of which the first-level cache keeps more in flight.
template <int Tiles, int RowTiles, int TurnWords, int BlocksAtOnce, int Fold = 1>
struct StreamingShape {
  static constexpr int tiles = Tiles;
  static constexpr int row_tiles = RowTiles;
  static constexpr int fold = Fold;
  static constexpr int tile_rows = 8 / Fold;  // pairs of the weight, or rows of x
  static constexpr int pairs = tile_rows * Tiles;
  static constexpr int rows = tile_rows * RowTiles;
  static constexpr int load_elements = 4 * Fold * word_elements;  // of each row, in one load of a warp
  static constexpr int blocks_at_once = BlocksAtOnce;
  static constexpr int turn_words = TurnWords;  // that a lane loads of each row
  static constexpr int turns = 2;
  static constexpr int turn_elements = turn_words * load_elements;
  static constexpr int pitch = streaming_warps * turn_elements;
  static constexpr int round_elements = turns * pitch;
  static constexpr int results = (pairs * rows + streaming_threads - 1) / streaming_threads;  // of a thread
};

// A lane's operands, as far ahead as they are loaded.
template <typename T, typename Shape>
class StreamingOperands {
 public:
  __device__ explicit StreamingOperands(const StreamingArguments& arguments) : arguments_(arguments) {}

  // Of the loads from now on. A group past the last gives zeros.
  __device__ void aim_at(int32_t group) {
    const LinearOutput& output = arguments_.output;
    end_ = group < arguments_.groups ? arguments_.width : 0;
#pragma unroll
    for (int tile = 0; tile < Shape::tiles; ++tile) {
      const int32_t first = output.first_of(group * Shape::pairs + tile * Shape::tile_rows + lane_row());
      weight_rows_[tile][0] = arguments_.weight.row<T>(min(first, output.outputs - 1));
      weight_rows_[tile][1] = arguments_.weight.row<T>(min(first + output.span, output.outputs - 1));
    }
  }

  __device__ void load_weights(int turn, int32_t round) {
#pragma unroll
    for (int i = 0; i < 2 * Shape::tiles; ++i) {
      load<true>(weights_[turn][i / 2][i % 2], weight_rows_[i / 2][i % 2], turn, round, end_);
    }
  }

  // `ahead`: for the group that is aimed at, and so nothing past the last.
  __device__ void load_x(int turn, int32_t round, const LinearMatrix& x, bool ahead) {
#pragma unroll
    for (int row_tile = 0; row_tile < Shape::row_tiles; ++row_tile) {
      const int row = row_tile * Shape::tile_rows + lane_row();
      load<false>(x_[turn][row_tile], x.row<T>(row), turn, round,
                  row >= arguments_.rows ? 0
                  : ahead                ? end_
                                         : arguments_.width);
    }
  }

  __device__ void multiply(int turn, float (&sums)[Shape::tiles][Shape::row_tiles][4]) const {
#pragma unroll
    for (int i = 0; i < Shape::turn_words * Shape::row_tiles * Shape::tiles; ++i) {
      const int tile = i % Shape::tiles;
      const int row_tile = i / Shape::tiles % Shape::row_tiles;
      const int word = i / Shape::tiles / Shape::row_tiles;
      const uint4& a = weights_[turn][tile][0][word];
      const uint4& b = weights_[turn][tile][1][word];
      const uint4& x = x_[turn][row_tile][word];
      multiply_add<T>(sums[tile][row_tile], {a.x, b.x, a.y, b.y}, x.x, x.y);
      multiply_add<T>(sums[tile][row_tile], {a.z, b.z, a.w, b.w}, x.z, x.w);
    }
  }

  static __device__ int lane_row() { return static_cast<int>(threadIdx.x % warp_size / (4 * Shape::fold)); }

 private:
  using Words = uint4[Shape::turn_words];

  // `round` is the round's first column. Words from `end` on are zero.
  template <bool Once>
  static __device__ void load(Words& words, const T* row, int turn, int32_t round, int32_t end) {
    const auto own = static_cast<int32_t>(threadIdx.x / warp_size * Shape::turn_elements +
                                          threadIdx.x % (4 * Shape::fold) * word_elements);
#pragma unroll
    for (int i = 0; i < Shape::turn_words; ++i) {
      const int32_t offset = turn * Shape::pitch + i * Shape::load_elements;
      const auto* word = reinterpret_cast<const uint4*>(row + (round + own) + offset);
      words[i] = offset >= end - (round + own) ? uint4{} : Once ? load_once(word) : *word;
    }
  }

  const StreamingArguments& arguments_;
  const T* weight_rows_[Shape::tiles][2];
  int32_t end_;
  Words weights_[Shape::turns][Shape::tiles][2];
  Words x_[Shape::turns][Shape::row_tiles];
};

// Adds up the warps' sums of a group, and stores them.
template <typename T, typename Shape>
class StreamingResults {
 public:
  using WarpSums =
      float2[streaming_warps * Shape::fold][Shape::rows][Shape::pairs + 2];  // padded against bank conflicts

  __device__ StreamingResults(const StreamingArguments& arguments, int32_t group)
      : arguments_(arguments), pair_(arguments.output, group * Shape::pairs + own_pair()) {
#pragma unroll
    for (int i = 0; i < Shape::results; ++i) {
      if (row(i) < arguments.rows) places_[i] = place_of(arguments.output, row(i));
    }
  }

  __device__ void store(const float (&sums)[Shape::tiles][Shape::row_tiles][4], WarpSums& shared) const {
#pragma unroll
    for (int i = 0; i < Shape::tiles * Shape::row_tiles * 2; ++i) {
      const int tile = i / 2 % Shape::tiles;
      const int row_tile = i / 2 / Shape::tiles;
      // The instruction multiplies every part of the weight by every part of x, and only equal ones count.
      const int down = threadIdx.x % warp_size / 4;
      const int across = threadIdx.x % 4 * 2 + i % 2;
      if (down % Shape::fold != across % Shape::fold) continue;
      shared[threadIdx.x / warp_size * Shape::fold + down % Shape::fold]
            [row_tile * Shape::tile_rows + across / Shape::fold]
            [tile * Shape::tile_rows + down / Shape::fold] = {sums[tile][row_tile][i % 2],
                                                              sums[tile][row_tile][i % 2 + 2]};
    }
    __syncthreads();
#pragma unroll
    for (int i = 0; i < Shape::results; ++i) {
      if (row(i) >= arguments_.rows) continue;
      float2 total{};
#pragma unroll
      for (int warp = 0; warp < streaming_warps * Shape::fold; ++warp) {
        total = {total.x + shared[warp][row(i)][own_pair()].x, total.y + shared[warp][row(i)][own_pair()].y};
      }
      finish(i, total);
    }
  }

 private:
  __device__ void finish(int i, float2 sums) const {
    const LinearOutput& output = arguments_.output;
    const int32_t first = pair_.first();
    const int32_t second = first + output.span;
    sums = {sums.x + bias_of<T>(output, first), sums.y + bias_of<T>(output, second)};
    if (output.kind != LinearOutput::Kind::float32) {
      pair_.store(row(i), places_[i], {rounded<T>(sums.x)}, {rounded<T>(sums.y)});
      return;
    }
    if (first < output.outputs) output.y.row<float>(row(i))[first] = sums.x;
    if (second < output.outputs) output.y.row<float>(row(i))[second] = sums.y;
  }

  static __device__ int row(int i) {
    return static_cast<int>(i * streaming_threads + threadIdx.x) / Shape::pairs;
  }
  static __device__ int own_pair() { return static_cast<int>(threadIdx.x % Shape::pairs); }

  const StreamingArguments& arguments_;
  OutputPairs<T, 1> pair_;
  RowPlace places_[Shape::results];
};

template <typename T, typename Shape, bool Normed>
__global__ void __launch_bounds__(streaming_threads, Shape::blocks_at_once)
    streaming_linear_kernel(const __grid_constant__ StreamingArguments arguments) {
  using Results = StreamingResults<T, Shape>;
  extern __shared__ uint4 normed_words[];
  __shared__ typename Results::WarpSums warp_sums;
  const int32_t width = arguments.width;

  // These turns of the weight are under way before x is even ready.
  StreamingOperands<T, Shape> operands(arguments);
  operands.aim_at(blockIdx.x);
#pragma unroll
  for (int turn = 0; turn < Shape::turns; ++turn) operands.load_weights(turn, 0);
  const RowNorm<T, streaming_threads, 2> norm(arguments.norm, Normed ? width : 0);
  await_earlier_kernels();

  LinearMatrix x = arguments.x;
  if (Normed) {
    x.data = normed_words;
    __shared__ float warp_squares[streaming_warps];
    norm.apply(arguments.x.row<T>(0), x.row<T>(0), warp_squares, blockIdx.x == 0);
    __syncthreads();
  }
  // From shared memory, x comes soon enough when it is needed.
#pragma unroll
  for (int turn = 0; turn < Shape::turns && !Normed; ++turn) operands.load_x(turn, 0, x, true);

  for (int32_t group = blockIdx.x;;) {
    const Results results(arguments, group);
    float sums[Shape::tiles][Shape::row_tiles][4] = {};
    group += static_cast<int32_t>(gridDim.x);
    int32_t round = 0;
    do {
      const int32_t next = round + Shape::round_elements < width ? round + Shape::round_elements : 0;
      if (next == 0) operands.aim_at(group);
#pragma unroll
      for (int turn = 0; turn < Shape::turns; ++turn) {
        if (Normed) operands.load_x(turn, round, x, false);
        operands.multiply(turn, sums);
        if (!Normed) operands.load_x(turn, next, x, true);
        operands.load_weights(turn, next);
      }
      round = next;
    } while (round != 0);
    results.store(sums, warp_sums);
    if (group >= arguments.groups) return;
    __syncthreads();  // the sums have been read
  }
}

}  // namespace infer_dist
