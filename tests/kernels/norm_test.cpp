#include "tests/kernels/kernel_test.h"

namespace infer_dist::kernels {
namespace {

class NormKernel : public KernelTest {
 protected:
  // Checks the norm of x, and then that of x plus a residual.
  void check(const op::Norm& norm, const Matrix& x, bool biased, float residual_deviation = 1) {
    SCOPED_TRACE(fmt::format("{} rows of {}, centred {}, bias {}", x.rows, x.columns, norm.centred, biased));
    const Matrix weight = noise(1, x.columns, 0.5F, 1);
    const Matrix bias = noise(biased ? 1 : 0, x.columns);
    op::Norm::Inputs<Operand> inputs{rig().view(x), rig().constant(weight)};
    if (biased) inputs.bias = rig().constant(bias);
    EXPECT_EQ(errors(rig().run(norm, inputs, x.rows)[0], reference_norm(norm, x, weight, bias, dtype())), "");

    const Matrix residual = noise(x.rows, x.columns, residual_deviation);
    inputs.residual = rig().view(residual);
    const std::vector<Operand> fused = rig().run(norm, inputs, x.rows);
    EXPECT_EQ(errors(fused[1], reference_sum(residual, x)), "");
    // The norm is that of the sum as it was stored, or fusing would change the results.
    EXPECT_EQ(errors(fused[0], reference_norm(norm, rig().read(fused[1], x.rows), weight, bias, dtype())),
              "");
  }
};

TEST_P(NormKernel, MatchesTheReference) {
  int turn = 0;
  for (const auto& [rows, columns] : {std::pair(1, 3), {70, 576}, {5, 1001}, {3, 4096}, {2, 16383}}) {
    for (const bool centred : {false, true})
      check({centred, 1e-5F}, noise(rows, width(columns), 2, 0.5F), ++turn % 3 != 1);
  }
}

TEST_P(NormKernel, AddsEpsilonInsideTheRoot) {
  for (const bool centred : {false, true}) {
    check({centred, 1e-4F}, noise(2, 64, 0.01F), false, 0.01F);
    check({centred, 1e-6F}, Matrix(2, 64), true, 0);
  }
}

TEST_P(NormKernel, SquaresInFloat32) { check({false, 1e-5F}, noise(2, 512, 10000), false); }

TEST_P(NormKernel, KeepsASmallVarianceUnderALargeMean) { check({true, 1e-5F}, noise(2, 768, 2, 500), true); }

TEST_P(NormKernel, FixedOrderGivesTheSameBitsInAnyBatch) {
  rig({.fixed_order = true});
  const Matrix x = noise(200, width(1027));
  const Operand weight = rig().constant(noise(1, x.columns));
  for (const op::Norm& norm : {op::Norm{true, 1e-5F}, {false, 1e-5F}}) {
    const Matrix whole = rig().read(rig().run(norm, {rig().view(x), weight}, 200)[0], 200);
    const Matrix row = x.rows_in({99, 100});
    const Matrix alone = rig().read(rig().run(norm, {rig().view(row), weight}, 1)[0], 1);
    EXPECT_EQ(differences(alone, whole.rows_in({99, 100})), "");
    EXPECT_EQ(differences(alone, reference_norm(norm, row, rig().read(weight, 1), {}, dtype()), dtype()), "");
  }
}

TEST_P(NormKernel, TakesEachGroupApartAndOffsetsItsWeight) {
  for (const auto& [groups, ragged] : {std::pair(1, 3), {5, 96}, {40, 128}, {3, 256}, {2, 257}, {1, 5375}}) {
    for (const float offset : {0.F, 1.F}) {
      const int32_t size = width(ragged);
      SCOPED_TRACE(fmt::format("{} groups of {}, offset {}", groups, size, offset));
      const Matrix x = noise(3, groups * size, 0.02F);  // so small that epsilon counts
      const Matrix weight = noise(1, size, 0.3F);
      const Operand output =
          rig().run(op::Norm{false, 1e-4F, offset, size}, {rig().view(x), rig().constant(weight)}, 3)[0];

      Matrix by_group(3 * groups, size);
      by_group.values = x.values;
      Matrix factors = weight;
      for (float& factor : factors.values) factor += offset;
      // Nothing is rounded on the way, and least of all the offset weight.
      Estimates expected = reference_norm({.epsilon = 1e-4F}, by_group, factors, {}, DType::float32);
      expected.columns = x.columns;
      EXPECT_EQ(errors(output, expected), "");
    }
  }
}

// Fusing the sum must not change --reproducible's results.
TEST_P(NormKernel, AnOffsetOrGroupedNormWithAResidualHasTheBitsOfTheSumAndThenTheNorm) {
  for (const auto& [groups, ragged] : {std::pair(1, 48), {1, 5375}, {5, 96}, {2, 257}}) {
    const int32_t size = width(ragged);
    const op::Norm norm{.epsilon = 1e-6F, .weight_offset = 1, .group_size = groups > 1 ? size : 0};
    const Operand x = rig().view(noise(3, groups * size));
    const Operand residual = rig().view(noise(3, groups * size, 7));
    const Operand weight = rig().constant(noise(1, size, 0.3F));
    const Operand sum = rig().run(op::Add{}, {x, residual}, 3)[0];
    const std::vector<Operand> fused = rig().run(norm, {.x = x, .weight = weight, .residual = residual}, 3);
    EXPECT_EQ(errors(fused[1], rig().read(sum, 3)), "") << size;
    EXPECT_EQ(errors(fused[0], rig().read(rig().run(norm, {sum, weight}, 3)[0], 3)), "") << size;
  }
}

INFER_DIST_TEST_ON(NormKernel, backend_cases());

}  // namespace
}  // namespace infer_dist::kernels
