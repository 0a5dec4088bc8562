#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

// Chooses the Hopper GEMM's tile shapes. It is plain C++, so that tests can run it without a GPU.

namespace infer_dist::kernels {

// M, N and K.
struct GemmSize {
  int32_t rows = 0;
  int32_t outputs = 0;
  int32_t width = 0;
};

// A block computes tiles of `rows` rows (M) by 64 outputs (N) for each consumer warpgroup.
struct GemmTiling {
  static constexpr int32_t warpgroup_outputs = 64;

  int32_t warpgroups = 1;
  int32_t rows = 8;
  // The blocks of a cluster either share their rows of x by TMA multicast, or split one tile's K. Of all
  // these fields, only `k_splits` changes the order of summation, and with it the result's bits.
  int32_t multicast_blocks = 1;
  int32_t k_splits = 1;
  // Tiles of 32 outputs, for one warpgroup and up to 32 rows. Ignored if the epilogue needs pairs of outputs.
  bool halved = false;
};

// The tiling for a GEMM that is memory-bound, or too small to fill the GPU without split-K. Empty for any
// other. It comes from a fixed heuristic, not from timing, because a different split would change the
// results.
std::optional<GemmTiling> skinny_tiling(GemmSize size, int32_t multiprocessors);

// Like skinny_tiling, but never splits K, as --reproducible requires. It fills the GPU with smaller tiles
// instead.
std::optional<GemmTiling> unsplit_skinny_tiling(GemmSize size, int32_t multiprocessors);

// The candidates for all other GEMMs. None of them splits K.
std::span<const GemmTiling> large_tilings();

// The tiling for FP8 with block scales, whose tiles need registers for two sets of accumulators.
GemmTiling blockwise_tiling(GemmSize size, int32_t multiprocessors, bool may_split);

// The `count` indices into large_tilings() that waste the least of the GPU on this GEMM, best first.
std::vector<int32_t> promising_tilings(GemmSize size, int32_t multiprocessors, size_t count);

// A GEMV keeps its one row of x in shared memory, which has room for this many elements.
constexpr int32_t max_gemv_k = 32768;

// Whether a tile can hold both outputs of each pair, if those lie `span` columns apart (see Epilogue).
bool can_pair_outputs(int64_t outputs, int64_t span);

}  // namespace infer_dist::kernels
