#include <cmath>

#include "tests/kernels/kernel_test.h"

namespace infer_dist::kernels {
namespace {

class ElementwiseKernel : public KernelTest {
 protected:
  void check_activations(const Matrix& x) {
    using enum ActivationFunction;
    const Matrix up = noise(x.rows, x.columns);
    const op::Activation::Inputs<Operand> inputs{rig().view(x), rig().view(up)};
    for (const auto function : {silu, gelu, gelu_tanh, relu}) {
      SCOPED_TRACE(fmt::format("function {}, {} rows of {}", static_cast<int>(function), x.rows, x.columns));
      const op::Activation activation{function};
      EXPECT_EQ(errors(rig().run(activation, {inputs.x}, x.rows)[0],
                       reference_activation(function, x, {}, dtype())),
                "");
      EXPECT_EQ(
          errors(rig().run(activation, inputs, x.rows)[0], reference_activation(function, x, up, dtype())),
          "");
    }
  }
};

TEST_P(ElementwiseKernel, AddsAndMultiplies) {
  for (const auto& [rows, columns] : {std::pair(1, 3), {37, 1001}}) {
    const Matrix a = noise(rows, width(columns));
    const Matrix b = noise(rows, a.columns, 5);
    const Operand dense = with_rows(rig().constant(b), per_token);
    const op::Add::Inputs<Operand> inputs{rig().view(a), dense};
    EXPECT_EQ(errors(rig().run(op::Add{}, inputs, rows)[0], reference_sum(a, b)), "");
    EXPECT_EQ(errors(rig().run(op::Multiply{}, inputs, rows)[0], reference_product(a, b)), "");
  }
}

TEST_P(ElementwiseKernel, Scales) {
  const Matrix x = noise(7, width(1001));
  EXPECT_EQ(errors(rig().run(op::Scale{59.75F}, {rig().view(x)}, 7)[0],
                   reference_product(x, Matrix(7, x.columns, 59.75F))),
            "");
}

TEST_P(ElementwiseKernel, CapsSoftlyNearAndFarFromZeroAndKeepsNan) {
  constexpr float cap = 30;
  for (const float deviation : {1.F, 40.F, 5000.F}) {
    const Matrix x = noise(3, width(2061), deviation);
    Estimates expected{x.columns};
    for (const double value : x.values)
      expected.entries.push_back({cap * std::tanh(value / cap), cap * 0x1p-21});
    EXPECT_EQ(errors(rig().run(op::SoftCap{cap}, {rig().view(x)}, 3)[0], expected), "") << deviation;
  }
  Matrix lost(1, 8, 0);
  lost.values[3] = NAN;
  EXPECT_EQ(errors(rig().run(op::SoftCap{cap}, {rig().view(lost)}, 1)[0], lost), "");
}

TEST_P(ElementwiseKernel, ActivationsMatchTheReference) {
  check_activations(noise(1, width(3)));
  check_activations(noise(19, width(1001), 3));
}

TEST_P(ElementwiseKernel, ActivationsStayFiniteFarFromZero) {
  check_activations(noise(2, 256, 60));
  check_activations(noise(1, 64, 5000));
}

INFER_DIST_TEST_ON(ElementwiseKernel, backend_cases());

}  // namespace
}  // namespace infer_dist::kernels
