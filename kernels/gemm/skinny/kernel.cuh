#pragma once

#include "kernels/gemm/fused/epilogue.cuh"
#include "kernels/gemm/fused/norm_prologue.cuh"

// The skinny GEMM, for M up to 32 on any GPU. It is memory-bound, so it uses no shared memory for its
// operands: the weight is loaded from global memory straight into mma.sync's A fragments, and x into its B
// fragments.
//
// A block computes one group of outputs (a range of N) at a time. Its eight warps split K between them, and
// add their partial sums through shared memory before the epilogue. Loads run two register stages ahead, even
// into the next group, so they do not pause for the epilogue.
//
// A lane loads 8 consecutive elements where mma.sync expects scattered pairs. That permutes K in the same way
// for both operands, so the dot products are unaffected.

namespace infer_dist::kernels {

constexpr int skinny_warps = 8;
constexpr int skinny_threads = skinny_warps * warp_size;

struct SkinnyArguments : FusedGemm {
  int32_t groups = 0;
};

// A group has `Tiles` mma tiles of the weight, and x has `RowTiles`. A weight tile's upper and lower halves
// hold the two outputs of the epilogue's pairs (see Epilogue).
//
// With Fold = 2, two adjacent rows of an mma operand hold different parts of K of the same real row. A tile
// then has half as many real rows, but each load covers whole 128-byte cache lines, which lets L1 keep more
// bytes in flight.
template <int Tiles, int RowTiles, int StageWords, int BlocksPerSm, int Fold = 1>
struct SkinnyShape {
  static constexpr int tiles = Tiles;
  static constexpr int row_tiles = RowTiles;
  static constexpr int fold = Fold;
  static constexpr int tile_rows = 8 / Fold;  // per tile: pairs of weight rows, or rows of x
  static constexpr int pairs = tile_rows * Tiles;
  static constexpr int rows = tile_rows * RowTiles;
  static constexpr int load_elements = 4 * Fold * word_elements;  // per row, in one load of a warp
  static constexpr int blocks_per_sm = BlocksPerSm;
  static constexpr int stage_words = StageWords;  // 16-byte loads per lane, row and stage
  static constexpr int stages = 2;
  static constexpr int stage_elements = stage_words * load_elements;
  static constexpr int pitch = skinny_warps * stage_elements;
  // The columns of K that all warps cover with all their stages: one iteration of the main loop.
  static constexpr int round_elements = stages * pitch;
  // How many output pairs a thread finishes in the epilogue.
  static constexpr int outputs_per_thread = (pairs * rows + skinny_threads - 1) / skinny_threads;
};

// The register stages that hold a lane's fragments of the weight and of x.
template <typename T, typename Shape>
class SkinnyOperands {
 public:
  __device__ explicit SkinnyOperands(const SkinnyArguments& arguments) : arguments_(arguments) {}

  // Points later loads at this group's weight rows. For a group past the last, they give zeros.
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

  // `ahead` marks a load for a later iteration, which belongs to the group last passed to select_group. If
  // that group is past the last one, nothing is read.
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

  // `round` is the first column of the main loop's iteration. Columns from `end` on read as zeros.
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

// Reduces a group's partial sums across the warps, and applies the epilogue.
template <typename T, typename Shape>
class SkinnyEpilogue {
 public:
  // The rows are padded against bank conflicts.
  using WarpSums = float2[skinny_warps * Shape::fold][Shape::rows][Shape::pairs + 2];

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
      // The mma multiplies every folded part of the weight by every part of x. Only matching parts are kept.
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

  // The weight does not depend on earlier kernels, so its first loads start before the PDL wait.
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
  // A normalised x is in shared memory, which is fast enough to need no loading ahead.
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
    __syncthreads();  // `warp_sums` has been read, and can be overwritten
  }
}

}  // namespace infer_dist::kernels
