#include "kernels/gemm/hopper/tiling.h"

#include <gtest/gtest.h>

#include "core/base/range.h"
#include "tests/support/random.h"

namespace infer_dist::kernels {
namespace {

TEST(GemmTiling, SplitsOnlyWhereEachPartHasColumnsAndAMultiprocessor) {
  Dice random(1);
  int split = 0;
  for (int trial = 0; trial < 5000; ++trial) {
    const GemmSize size{random.between(1, 400), 8 * random.between(1, 1200), 8 * random.between(1, 600)};
    const int32_t multiprocessors = random.between(16, 144);
    const std::optional<GemmTiling> tiling = skinny_tiling(size, multiprocessors);
    ASSERT_TRUE(tiling || size.rows > 128);
    if (!tiling || tiling->k_splits == 1) continue;
    ++split;
    EXPECT_LE(ceil_div(size.outputs, 64) * ceil_div(size.rows, tiling->rows) * tiling->k_splits,
              multiprocessors);
    constexpr int32_t longest_stage = 256;
    EXPECT_GE(size.width / tiling->k_splits, longest_stage);
  }
  EXPECT_GT(split, 100);
}

TEST(GemmTiling, WithoutSplitsFillsTheGpuWithLowerTiles) {
  const auto rows_and_splits = [](GemmSize size) {
    const GemmTiling tiling = unsplit_skinny_tiling(size, 132).value();
    return std::pair(tiling.rows, tiling.k_splits);
  };
  EXPECT_EQ(rows_and_splits({1, 4096, 14336}), std::pair(8, 1));
  EXPECT_EQ(rows_and_splits({128, 4096, 14336}), std::pair(64, 1));
  EXPECT_EQ(rows_and_splits({128, 28672, 4096}), std::pair(128, 1));
  EXPECT_EQ(rows_and_splits({256, 512, 4096}), std::pair(32, 1));
  EXPECT_FALSE(unsplit_skinny_tiling({256, 4096, 4096}, 132));
}

TEST(GemmTiling, HalvesTilesOnlyWhereThatFillsTheGpu) {
  const auto is_halved = [](GemmSize size) { return unsplit_skinny_tiling(size, 132).value().halved; };
  EXPECT_TRUE(is_halved({1, 4096, 14336}));
  EXPECT_TRUE(is_halved({64, 2048, 8192}));
  EXPECT_FALSE(is_halved({1, 2048, 8192}));
  EXPECT_FALSE(is_halved({1, 6144, 4096}));
  Dice random(2);
  for (int trial = 0; trial < 5000; ++trial) {
    const std::optional<GemmTiling> tiling =
        unsplit_skinny_tiling({random.between(1, 400), 8 * random.between(1, 1200), 4096}, 132);
    EXPECT_TRUE(!tiling || !tiling->halved || (tiling->rows <= 32 && tiling->warpgroups == 1));
  }
}

TEST(GemmTiling, WithScalesOfBlocksTakesOnlyKernelsThatExist) {
  Dice random(3);
  for (int trial = 0; trial < 5000; ++trial) {
    const GemmSize size{random.between(1, 1 << random.between(1, 12)), 8 * random.between(1, 2000),
                        64 * random.between(2, 100)};
    const bool may_split = trial % 2 == 0;
    const GemmTiling tiling = blockwise_tiling(size, 132, may_split);
    EXPECT_TRUE(tiling.warpgroups == 2 ? tiling.rows == 128
                                       : tiling.rows == 8 || tiling.rows == 32 || tiling.rows == 64);
    EXPECT_FALSE(tiling.halved);
    EXPECT_TRUE(tiling.k_splits == 1 || (may_split && tiling.multicast_blocks == 1));
  }
}

TEST(GemmTiling, LeavesLargeGemmsToTheLargeTilings) {
  EXPECT_FALSE(skinny_tiling({256, 4096, 4096}, 132));
  EXPECT_TRUE(skinny_tiling({256, 1280, 8192}, 132));
  for (const GemmTiling& tiling : large_tilings()) EXPECT_EQ(tiling.k_splits, 1);
}

TEST(GemmTiling, PrefersTilesThatFillTheLastWave) {
  const auto best_rows = [](GemmSize size) {
    return large_tilings()[promising_tilings(size, 132, 1).at(0)].rows;
  };
  EXPECT_EQ(best_rows({768, 4096, 4096}), 192);
  EXPECT_EQ(best_rows({320, 6144, 4096}), 160);
  EXPECT_EQ(best_rows({8192, 28672, 4096}), 256);
}

}  // namespace
}  // namespace infer_dist::kernels
