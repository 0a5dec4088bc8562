#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

// How the tiled kernel cuts a product, in plain C++.

namespace infer_dist {

struct GemmSize {
  int32_t rows = 0;
  int32_t outputs = 0;
  int32_t width = 0;
};

// A block computes tiles of `rows` rows, by 64 outputs for each of its warpgroups.
struct GemmTiling {
  static constexpr int32_t warpgroup_outputs = 64;

  int32_t warpgroups = 1;
  int32_t rows = 8;
  // The blocks of a cluster either share their rows of x, or take parts of one tile's width. Of all these
  // settings, only `k_splits` changes the order of the sums.
  int32_t multicast_blocks = 1;
  int32_t k_splits = 1;
  // Tiles of 32 outputs, for one warpgroup and up to 32 rows. It is ignored where outputs are needed in
  // pairs.
  bool halved = false;
};

// For a product that is bound by reading the weight, or too small to fill the GPU unless its width is split.
// Empty for any other. It follows a rule, since a timing could change the splits, and with them the results.
std::optional<GemmTiling> skinny_tiling(GemmSize size, int32_t multiprocessors);

// For the same products without a split. It fills the GPU with smaller tiles instead.
std::optional<GemmTiling> unsplit_skinny_tiling(GemmSize size, int32_t multiprocessors);

// Those for the other products. None splits the width.
std::span<const GemmTiling> large_tilings();

// For a product with scales of blocks, whose tiles need registers for two sets of sums.
GemmTiling blockwise_tiling(GemmSize size, int32_t multiprocessors, bool may_split);

// The indices of those that waste the least of the GPU on this product, the best first.
std::vector<int32_t> promising_tilings(GemmSize size, int32_t multiprocessors, size_t count);

}  // namespace infer_dist
