#include <sstream>

#include "core/base/file.h"
#include "kernels/gemm/hopper/tiling.h"
#include "tests/kernels/bound_group.h"
#include "tests/support/backends.h"
#include "tests/support/scratch_folder.h"

// Whatever tuning picks must give the bits of cuBLASLt's first algorithm, followed by the reader's own
// kernel.

namespace infer_dist::kernels {
namespace {

class TunedLinear : public BackendTest {
 protected:
  std::vector<Matrix> run(const GroupCase& setup, bool tuned, bool fixed_order = false) const {
    Rig rig(
        make_cuda_backend(0, {.fixed_order = fixed_order, .portable_linears = GetParam().portable_linears},
                          tuned ? std::optional(folder_.path()) : std::nullopt),
        GetParam().dtype);
    return BoundGroup(rig, setup).run(tuned);
  }

  std::filesystem::path cache_file() const { return *std::filesystem::directory_iterator(folder_.path()); }

  // Gives every product in the cache this choice, and returns the new text.
  std::string force(const std::string& choice) const {
    std::istringstream lines(read_file(cache_file()));
    std::string text;
    for (std::string line; std::getline(lines, line);)
      text += line.substr(0, line.find(' ') + 1) + choice + "\n";
    write_file_atomically(cache_file(), text);
    return text;
  }

  void check_every_tiling(const GroupCase& setup) const {
    SCOPED_TRACE(setup.describe());
    const std::vector<Matrix> expected = run(setup, false);
    EXPECT_TRUE(have_same_bits(run(setup, true), expected));
    for (size_t tiling = 0; tiling < large_tilings().size() && !GetParam().portable_linears; ++tiling) {
      const std::string forced = force(fmt::format("0 {} -1", tiling));
      EXPECT_TRUE(have_same_bits(run(setup, true), expected)) << "tiling " << tiling;
      EXPECT_EQ(read_file(cache_file()), forced);
    }
  }

 private:
  ScratchFolder folder_;
};

TEST_P(TunedLinear, RotatesAndAppends) {
  check_every_tiling({Before::add_norm, After::rope_append, 601, 264, 128, true});
}

TEST_P(TunedLinear, WritesFloat32IntoRaggedTiles) {
  check_every_tiling({Before::nothing, After::float32, 523, 200, 139, true});
}

TEST_P(TunedLinear, GatesWhileABlockGoesOnToItsNextTile) {
  check_every_tiling({Before::nothing, After::gate, 1030, 520, 456});
}

TEST_P(TunedLinear, ActivatesTilesOfFewStagesInSeveralBands) {
  check_every_tiling({Before::nothing, After::activation, 2310, 72, 250, true});
}

TEST_P(TunedLinear, ScalesProductsOfFloat8) {
  if (GetParam().portable_linears) GTEST_SKIP() << "they have one kernel";
  check_every_tiling({Before::nothing, After::rope_append, 601, 528, 128, true, true});
  check_every_tiling({Before::nothing, After::gate, 1030, 1040, 456, false, true, true});
}

TEST_P(TunedLinear, IsUnharmedByAStaleCache) {
  const GroupCase setup{Before::nothing, After::nothing, 600, 512, 128};
  const std::vector<Matrix> expected = run(setup, true);
  for (const char* choice : {"99 99 -1", "-7 -7 -1", "damaged"}) {
    force(choice);
    EXPECT_TRUE(have_same_bits(run(setup, true), expected)) << choice;
  }
  EXPECT_EQ(read_file(cache_file()).find("damaged"), std::string::npos);
}

// Untuned, only our own kernel runs.
TEST_P(TunedLinear, KeepsOurBitsInAFixedOrderWhateverTheCacheSays) {
  const GroupCase setup{Before::add_norm, After::gate, 600, 2056, 128, true};
  const std::vector<Matrix> expected = run(setup, false, true);
  EXPECT_TRUE(have_same_bits(run(setup, true, true), expected));
  for (int algorithm = -1; algorithm < 9; ++algorithm) {
    force(fmt::format("{} -1 0", algorithm));
    EXPECT_TRUE(have_same_bits(run(setup, true, true), expected)) << "algorithm " << algorithm;
  }
}

INFER_DIST_TEST_ON(TunedLinear, fusing_cases());

}  // namespace
}  // namespace infer_dist::kernels
