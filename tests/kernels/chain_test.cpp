#include <cmath>

#include "tests/kernels/bound_chain.h"
#include "tests/kernels/kernel_test.h"

// A chain's one kernel against its nodes' own, which the other tests hold to the references.

namespace infer_dist {
namespace {

class ChainKernel : public KernelTest {
 protected:
  void check(const ChainCase& setup) {
    SCOPED_TRACE(setup.describe());
    const std::vector<Matrix> apart = BoundChain(rig(), setup).run(false);
    BoundChain chain(rig(), setup);
    const std::vector<Matrix> as_one = chain.run(true);
    ASSERT_TRUE(chain.has_own_kernel());
    // The norms sum in different orders, so now and then a value in between rounds the other way.
    const float epsilon = dtype() == DType::bfloat16 ? 0x1p-7F : 0x1p-10F;
    for (size_t result = 0; result < apart.size(); ++result) {
      for (size_t index = 0; index < apart[result].values.size(); ++index) {
        const float expected = apart[result].values[index];
        const float actual = as_one[result].values[index];
        if (std::isnan(expected)) {
          ASSERT_TRUE(std::isnan(actual)) << "result " << result << " has a stray write at " << index;
        } else {
          ASSERT_NEAR(actual, expected, 3 * epsilon * (1 + std::abs(expected)))
              << "result " << result << " at " << index;
        }
      }
    }
  }
};

TEST_P(ChainKernel, EqualsItsPartsForEveryKindOfNeighbour) {
  int turn = 0;
  for (const Before before : {Before::nothing, Before::norm, Before::add_norm, Before::layer_norm}) {
    for (const After after : {After::nothing, After::float32, After::activation, After::gate,
                              After::swapped_gate, After::rotary_append}) {
      for (const int32_t rows : {1, 3, 13}) {
        for (const int32_t head_size : {24, 64}) check({before, after, rows, 72, head_size, ++turn % 3 == 0});
      }
    }
  }
}

TEST_P(ChainKernel, EqualsItsPartsAroundEachLimitOfRowsAndWidth) {
  for (const int32_t rows : {1, 2, 4, 5, 8, 9, 16, 17, 32, 33, 64, 65, 128, 129}) {
    check({Before::add_norm, After::rotary_append, rows, 2048, 64});
    check({Before::add_norm, After::gate, rows, 4104, 8});
  }
  check({Before::add_norm, After::rotary_append, 1, 16384, 128});
  for (const int32_t head_size : {96, 192, 256})
    check({Before::norm, After::rotary_append, 70, 1096, head_size, true});
}

TEST_P(ChainKernel, EqualsItsPartsWhereABlockTakesSeveralGroups) {
  for (const int32_t rows : {1, 12, 20, 100}) check({Before::add_norm, After::gate, rows, 264, 1304, true});
}

// Which parts are fused depends on the rows and on the shard's width.
TEST_P(ChainKernel, HasTheBitsOfItsPartsInAFixedOrder) {
  rig({.fixed_order = true});
  for (const Before before : {Before::norm, Before::add_norm, Before::layer_norm}) {
    for (const After after : {After::float32, After::activation, After::gate, After::rotary_append}) {
      for (const auto& [rows, width] : {std::pair(1, 72), {1, 4104}, {1, 9000}, {3, 1096}, {70, 1096}}) {
        const ChainCase setup{before, after, rows, width, 64, rows == 3};
        EXPECT_TRUE(have_same_bits(BoundChain(rig(), setup).run(true), BoundChain(rig(), setup).run(false)))
            << setup.describe();
      }
    }
  }
}

INFER_DIST_TEST_ON(ChainKernel, chaining_cases());

}  // namespace
}  // namespace infer_dist
