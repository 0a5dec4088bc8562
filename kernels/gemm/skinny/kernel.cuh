#pragma once

#include "kernels/gemm/fused/epilogue.cuh"
#include "kernels/gemm/fused/norm_prologue.cuh"

// A block takes groups of the weight's rows, one after another, and its warps take turns along them. The
// weight goes from global memory straight into the tensor cores' A registers, and x into B. A lane loads 8
// consecutive elements where the instruction expects scattered pairs; both operands are permuted alike, so
// the sum is the same. Loads run two turns ahead, also into the next group, so they never pause for a group's
// results.

namespace infer_dist {

constexpr int skinny_warps = 8;
constexpr int skinny_threads = skinny_warps * warp_size;

struct SkinnyArguments : FusedGemm {
  int32_t groups = 0;
};

// A group is `Tiles` tiles of the weight, for `RowTiles` tiles of x. With a `Fold` of 2, two neighbouring
// rows of the instruction hold two parts of one true row. That halves the rows of a tile, and a load then
// covers whole lines of 128 bytes, of which the first-level cache keeps more in flight.
template <int Tiles, int RowTiles, int StageWords, int BlocksPerSm, int Fold = 1>
struct SkinnyShape {
  static constexpr int tiles = Tiles;
  static constexpr int row_tiles = RowTiles;
  static constexpr int fold = Fold;
  static constexpr int tile_rows = 8 / Fold;  // pairs of the weight, or rows of x
  static constexpr int pairs = tile_rows * Tiles;
  static constexpr int rows = tile_rows * RowTiles;
  static constexpr int load_elements = 4 * Fold * word_elements;  // of each row, in one load of a warp
  static constexpr int blocks_per_sm = BlocksPerSm;
  static constexpr int stage_words = StageWords;  // that a lane loads of each row
  static constexpr int stages = 2;
  static constexpr int stage_elements = stage_words * load_elements;
  static constexpr int pitch = skinny_warps * stage_elements;
  static constexpr int round_elements = stages * pitch;
  static constexpr int outputs_per_thread =
      (pairs * rows + skinny_threads - 1) / skinny_threads;  // of a thread
};

// A lane's operands, as far ahead as they are loaded.
template <typename T, typename Shape>
class SkinnyOperands {
 public:
  __device__ explicit SkinnyOperands(const SkinnyArguments& arguments) : arguments_(arguments) {}

  // Of the loads from now on. A group past the last gives zeros.
  __device__ void select_group(int32_t group) {
    const Epilogue& epilogue = arguments_.epilogue;
    end_ = group < arguments_.groups ? arguments_.width : 0;
#pragma unroll
    for (int tile = 0; tile < Shape::tiles; ++tile) {
      const int32_t first = epilogue.first_of(group * Shape::pairs + tile * Shape::tile_rows + lane_row());
      weight_rows_[tile][0] = arguments_.weight.row<T>(min(first, epilogue.outputs - 1));
      weight_rows_[tile][1] = arguments_.weight.row<T>(min(first + epilogue.span, epilogue.outputs - 1));
    }
  }

  __device__ void load_weights(int stage, int32_t round) {
#pragma unroll
    for (int i = 0; i < 2 * Shape::tiles; ++i) {
      load<true>(weights_[stage][i / 2][i % 2], weight_rows_[i / 2][i % 2], stage, round, end_);
    }
  }

  // `ahead`: for the group that is aimed at, and so nothing past the last.
  __device__ void load_x(int stage, int32_t round, const GemmMatrix& x, bool ahead) {
#pragma unroll
    for (int row_tile = 0; row_tile < Shape::row_tiles; ++row_tile) {
      const int row = row_tile * Shape::tile_rows + lane_row();
      load<false>(x_[stage][row_tile], x.row<T>(row), stage, round,
                  row >= arguments_.rows ? 0
                  : ahead                ? end_
                                         : arguments_.width);
    }
  }

  __device__ void multiply(int stage, float (&sums)[Shape::tiles][Shape::row_tiles][4]) const {
#pragma unroll
    for (int i = 0; i < Shape::stage_words * Shape::row_tiles * Shape::tiles; ++i) {
      const int tile = i % Shape::tiles;
      const int row_tile = i / Shape::tiles % Shape::row_tiles;
      const int word = i / Shape::tiles / Shape::row_tiles;
      const uint4& a = weights_[stage][tile][0][word];
      const uint4& b = weights_[stage][tile][1][word];
      const uint4& x = x_[stage][row_tile][word];
      mma_m16n8k16<T>(sums[tile][row_tile], {a.x, b.x, a.y, b.y}, x.x, x.y);
      mma_m16n8k16<T>(sums[tile][row_tile], {a.z, b.z, a.w, b.w}, x.z, x.w);
    }
  }

  static __device__ int lane_row() { return static_cast<int>(threadIdx.x % warp_size / (4 * Shape::fold)); }

 private:
  using Words = uint4[Shape::stage_words];

  // `round` is the round's first column. Words from `end` on are zero.
  template <bool Once>
  static __device__ void load(Words& words, const T* row, int stage, int32_t round, int32_t end) {
    const auto own = static_cast<int32_t>(threadIdx.x / warp_size * Shape::stage_elements +
                                          threadIdx.x % (4 * Shape::fold) * word_elements);
#pragma unroll
    for (int i = 0; i < Shape::stage_words; ++i) {
      const int32_t offset = stage * Shape::pitch + i * Shape::load_elements;
      const auto* word = reinterpret_cast<const uint4*>(row + (round + own) + offset);
      words[i] = offset >= end - (round + own) ? uint4{} : Once ? load_streaming(word) : *word;
    }
  }

  const SkinnyArguments& arguments_;
  const T* weight_rows_[Shape::tiles][2];
  int32_t end_;
  Words weights_[Shape::stages][Shape::tiles][2];
  Words x_[Shape::stages][Shape::row_tiles];
};

// Adds up the warps' sums of a group, and stores them.
template <typename T, typename Shape>
class SkinnyEpilogue {
 public:
  using WarpSums =
      float2[skinny_warps * Shape::fold][Shape::rows][Shape::pairs + 2];  // padded against bank conflicts

  __device__ SkinnyEpilogue(const SkinnyArguments& arguments, int32_t group)
      : arguments_(arguments), pair_(arguments.epilogue, group * Shape::pairs + own_pair()) {
#pragma unroll
    for (int i = 0; i < Shape::outputs_per_thread; ++i) {
      if (row(i) < arguments.rows) places_[i] = place_of(arguments.epilogue, row(i));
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
    for (int i = 0; i < Shape::outputs_per_thread; ++i) {
      if (row(i) >= arguments_.rows) continue;
      float2 total{};
#pragma unroll
      for (int warp = 0; warp < skinny_warps * Shape::fold; ++warp) {
        total = {total.x + shared[warp][row(i)][own_pair()].x, total.y + shared[warp][row(i)][own_pair()].y};
      }
      finish(i, total);
    }
  }

 private:
  __device__ void finish(int i, float2 sums) const {
    const Epilogue& epilogue = arguments_.epilogue;
    const int32_t first = pair_.first();
    const int32_t second = first + epilogue.span;
    sums = {sums.x + bias_of<T>(epilogue, first), sums.y + bias_of<T>(epilogue, second)};
    if (epilogue.kind != Epilogue::Kind::float32) {
      pair_.store(row(i), places_[i], {rounded<T>(sums.x)}, {rounded<T>(sums.y)});
      return;
    }
    if (first < epilogue.outputs) epilogue.y.row<float>(row(i))[first] = sums.x;
    if (second < epilogue.outputs) epilogue.y.row<float>(row(i))[second] = sums.y;
  }

  static __device__ int row(int i) {
    return static_cast<int>(i * skinny_threads + threadIdx.x) / Shape::pairs;
  }
  static __device__ int own_pair() { return static_cast<int>(threadIdx.x % Shape::pairs); }

  const SkinnyArguments& arguments_;
  EpiloguePairs<T, 1> pair_;
  TokenPlace places_[Shape::outputs_per_thread];
};

template <typename T, typename Shape, bool Normed>
__global__ void __launch_bounds__(skinny_threads, Shape::blocks_per_sm)
    skinny_gemm_kernel(const __grid_constant__ SkinnyArguments arguments) {
  using GroupEpilogue = SkinnyEpilogue<T, Shape>;
  extern __shared__ uint4 normed_words[];
  __shared__ typename GroupEpilogue::WarpSums warp_sums;
  const int32_t width = arguments.width;

  // These turns of the weight are under way before x is even ready.
  SkinnyOperands<T, Shape> operands(arguments);
  operands.select_group(blockIdx.x);
#pragma unroll
  for (int stage = 0; stage < Shape::stages; ++stage) operands.load_weights(stage, 0);
  const RowNorm<T, skinny_threads, 2> norm(arguments.norm, Normed ? width : 0);
  pdl_trigger_and_wait();

  GemmMatrix x = arguments.x;
  if (Normed) {
    x.data = normed_words;
    __shared__ float warp_squares[skinny_warps];
    norm.apply(arguments.x.row<T>(0), x.row<T>(0), warp_squares, blockIdx.x == 0);
    __syncthreads();
  }
  // From shared memory, x comes soon enough when it is needed.
#pragma unroll
  for (int stage = 0; stage < Shape::stages && !Normed; ++stage) operands.load_x(stage, 0, x, true);

  for (int32_t group = blockIdx.x;;) {
    const GroupEpilogue group_epilogue(arguments, group);
    float sums[Shape::tiles][Shape::row_tiles][4] = {};
    group += static_cast<int32_t>(gridDim.x);
    int32_t round = 0;
    do {
      const int32_t next = round + Shape::round_elements < width ? round + Shape::round_elements : 0;
      if (next == 0) operands.select_group(group);
#pragma unroll
      for (int stage = 0; stage < Shape::stages; ++stage) {
        if (Normed) operands.load_x(stage, round, x, false);
        operands.multiply(stage, sums);
        if (!Normed) operands.load_x(stage, next, x, true);
        operands.load_weights(stage, next);
      }
      round = next;
    } while (round != 0);
    group_epilogue.store(sums, warp_sums);
    if (group >= arguments.groups) return;
    __syncthreads();  // the sums have been read
  }
}

}  // namespace infer_dist
