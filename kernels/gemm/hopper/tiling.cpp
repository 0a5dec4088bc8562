#include "kernels/gemm/hopper/tiling.h"

#include <algorithm>
#include <array>
#include <bit>

#include "core/base/range.h"

namespace infer_dist::kernels {
namespace {

constexpr int32_t max_skinny_tile_rows = 128;
constexpr int32_t max_k_splits = 4;
// With less K than this for each block, split-K's reduction costs more than the split saves. No pipeline
// stage is longer than this, so every block gets at least one.
constexpr int32_t min_k_per_split = 512;

// Each is {warpgroups, rows, multicast_blocks}. The tuning cache stores indices into this table.
constexpr std::array<GemmTiling, 14> large_tiling_table = {{{1, 128, 1},
                                                            {2, 96, 1},
                                                            {2, 128, 1},
                                                            {2, 160, 1},
                                                            {2, 192, 1},
                                                            {2, 224, 1},
                                                            {2, 256, 1},
                                                            {1, 128, 2},
                                                            {2, 96, 2},
                                                            {2, 128, 2},
                                                            {2, 160, 2},
                                                            {2, 192, 2},
                                                            {2, 224, 2},
                                                            {2, 256, 2}}};

int64_t tiles_of(GemmSize size, const GemmTiling& tiling) {
  return ceil_div(size.outputs, GemmTiling::warpgroup_outputs * tiling.warpgroups) *
         ceil_div(size.rows, tiling.rows);
}

int32_t splits_for(GemmSize size, const GemmTiling& tiling, int32_t multiprocessors) {
  int32_t most = 1;
  for (int32_t k_splits = 2; k_splits <= max_k_splits && size.width >= k_splits * min_k_per_split;
       ++k_splits) {
    // A cluster must fit within one GPC, so clusters of more than two blocks leave some SMs unused.
    if (tiles_of(size, tiling) * k_splits <= (k_splits == 2 ? multiprocessors : multiprocessors * 5 / 6))
      most = k_splits;
  }
  return most;
}

}  // namespace

std::optional<GemmTiling> skinny_tiling(GemmSize size, int32_t multiprocessors) {
  GemmTiling tiling{
      .rows = std::clamp(static_cast<int32_t>(std::bit_ceil<uint32_t>(size.rows)), 8, max_skinny_tile_rows)};
  const int64_t tiles = tiles_of(size, tiling);
  if (size.rows > max_skinny_tile_rows && 2 * tiles > multiprocessors) return std::nullopt;
  tiling.k_splits = splits_for(size, tiling, multiprocessors);
  return tiling;
}

std::optional<GemmTiling> unsplit_skinny_tiling(GemmSize size, int32_t multiprocessors) {
  // A tile of up to this many rows is bound by loading its weights, so fewer rows would not make it faster.
  constexpr int32_t least_rows = 32;
  std::optional<GemmTiling> tiling = skinny_tiling(size, multiprocessors);
  if (!tiling) return std::nullopt;
  tiling->k_splits = 1;
  while (tiling->rows > least_rows && 2 * tiles_of(size, *tiling) <= multiprocessors) tiling->rows /= 2;
  // Halved tiles (32 outputs) double the number of blocks, which helps when the tiles fill between a third
  // and half of the SMs. With fewer tiles than that, a block is bound by the latency of its dependent wgmmas
  // and not by its loads, and a halved tile has just as many wgmmas.
  const int64_t tiles = tiles_of(size, *tiling);
  tiling->halved = 2 * tiles <= multiprocessors && 3 * tiles > multiprocessors;
  return tiling;
}

std::span<const GemmTiling> large_tilings() { return large_tiling_table; }

GemmTiling blockwise_tiling(GemmSize size, int32_t multiprocessors, bool may_split) {
  constexpr int32_t most_rows = 64;
  const GemmTiling wide{2, 128, size.rows > 512 ? 2 : 1};
  if (size.rows > most_rows && 2 * tiles_of(size, wide) > multiprocessors) return wide;
  GemmTiling tiling{.rows = size.rows <= 8 ? 8 : size.rows <= 32 ? 32 : most_rows};
  if (may_split) tiling.k_splits = splits_for(size, tiling, multiprocessors);
  return tiling;
}

std::vector<int32_t> promising_tilings(GemmSize size, int32_t multiprocessors, size_t count) {
  // Multicasting x saves a third of the loads, which matters once the GEMM is compute-bound.
  const int32_t multicast_blocks = size.rows > 512 ? 2 : 1;
  std::vector<int32_t> indices;
  for (int32_t index = 0; index < std::ssize(large_tiling_table); ++index) {
    if (large_tiling_table.at(index).multicast_blocks == multicast_blocks) indices.push_back(index);
  }
  std::ranges::stable_sort(indices, {}, [&](int32_t index) {
    // A tile's fixed cost, in rows of one warpgroup. Small tiles load more bytes per FLOP.
    constexpr int32_t overhead = 64;
    const GemmTiling& tiling = large_tiling_table.at(index);
    return ceil_div(tiles_of(size, tiling), multiprocessors) * (tiling.warpgroups * tiling.rows + overhead);
  });
  indices.resize(std::min(count, indices.size()));
  return indices;
}

// A warpgroup takes a run of 32 pairs, and one TMA box loads the runs of both warpgroups, so those must be
// adjacent in the weight. That needs a span that is a multiple of 64, with two exceptions. With a span of 32,
// a tile's weight rows are contiguous. With a gate (outputs == 2 * span), a multiple of 32 is enough, since a
// run that overhangs the span lies past the last pair and is not stored.
bool can_pair_outputs(int64_t outputs, int64_t span) {
  constexpr int32_t run = GemmTiling::warpgroup_outputs / 2;
  return span == run || span % (outputs == 2 * span ? run : 2 * run) == 0;
}

}  // namespace infer_dist::kernels
