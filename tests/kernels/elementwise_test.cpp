#include "tests/kernels/kernel_test.h"

namespace infer_dist {
namespace {

class ElementwiseKernel : public KernelTest {
 protected:
  void check_activations(const Matrix& x) {
    using enum op::Activation::Function;
    const Matrix up = noise(x.rows, x.columns);
    const std::vector inputs{rig().view(x), rig().view(up)};
    for (const auto function : {silu, gelu, gelu_tanh, relu}) {
      SCOPED_TRACE(fmt::format("function {}, {} rows of {}", static_cast<int>(function), x.rows, x.columns));
      const op::Activation activation{function};
      EXPECT_EQ(errors(rig().run(activation, {inputs[0]}, x.rows)[0],
                       reference_activation(function, x, {}, dtype())),
                "");
      EXPECT_EQ(errors(rig().run(op::GatedActivation{activation}, inputs, x.rows)[0],
                       reference_activation(function, x, up, dtype())),
                "");
    }
  }
};

TEST_P(ElementwiseKernel, AddsAndMultiplies) {
  for (const auto& [rows, columns] : {std::pair(1, 3), {37, 1001}}) {
    const Matrix a = noise(rows, width(columns));
    const Matrix b = noise(rows, a.columns, 5);
    Operand dense = rig().constant(b);
    dense.rows = per_token;
    const std::vector inputs{rig().view(a), dense};
    EXPECT_EQ(errors(rig().run(op::Add{}, inputs, rows)[0], reference_sum(a, b)), "");
    EXPECT_EQ(errors(rig().run(op::Multiply{}, inputs, rows)[0], reference_product(a, b)), "");
  }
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
}  // namespace infer_dist
