#include <algorithm>
#include <cmath>

#include "tests/kernels/kernel_test.h"

namespace infer_dist::kernels {
namespace {

constexpr DType e4m3 = DType::float8_e4m3;

struct ScaledMatrix {
  Matrix elements;
  Matrix scales;

  Matrix values() const {
    Matrix result = elements;
    const int64_t block = elements.columns / scales.columns;
    for (size_t i = 0; i < result.values.size(); ++i) result.values[i] *= scales.values[i / block];
    return result;
  }
  ScaledMatrix rows_in(Range rows) const { return {elements.rows_in(rows), scales.rows_in(rows)}; }
};

class Float8Kernels : public KernelTest {
 protected:
  // With subnormal elements, and scales that are exact in a product with them.
  ScaledMatrix draw(int64_t rows, int64_t columns, int64_t blocks) {
    ScaledMatrix matrix{random().matrix(rows, columns, e4m3, 100), Matrix(rows, blocks)};
    for (int64_t row = 0; row < rows; row += 3)
      matrix.elements.paste(random().matrix(1, columns, e4m3, 0.02F), row, 0);
    for (float& scale : matrix.scales.values) scale = static_cast<float>(random().between(1, 15)) / 2048;
    return matrix;
  }

  std::pair<Operand, Operand> upload(const ScaledMatrix& matrix, std::optional<Dim> rows = {}) {
    std::pair operands(rig().constant(matrix.elements, e4m3), rig().constant(matrix.scales, DType::float32));
    if (rows) operands.first.shape[0] = operands.second.shape[0] = *rows;
    return operands;
  }

  Matrix multiply(const ScaledMatrix& x, const ScaledMatrix& weight, const Matrix& bias = {}) {
    const auto [x_elements, x_scales] = upload(x, per_token);
    const auto [elements, scales] = upload(weight);
    op::Linear::Inputs<Operand> inputs{x_elements, elements, {}, x_scales, scales};
    if (bias.rows > 0) inputs.bias = rig().constant(bias);
    const auto rows = static_cast<int32_t>(x.elements.rows);
    return rig().read(rig().run(op::Linear{dtype()}, inputs, rows)[0], rows);
  }

  // Hopper's tensor cores drop what lies 14 bits below the largest term.
  static Estimates expected_product(const ScaledMatrix& x, const ScaledMatrix& weight, const Matrix& bias) {
    std::array operands{x.values(), weight.values()};
    Estimates sums = reference_linear(operands[0], operands[1], bias);
    if (dtype() == DType::float32 || GetParam().portable_linears) return sums;
    for (Matrix& operand : operands) {
      for (float& value : operand.values) value = std::abs(value);
    }
    const Estimates sizes = reference_linear(operands[0], operands[1], {});
    for (size_t i = 0; i < sums.entries.size(); ++i)
      sums.entries[i].slack += 0x1p-10 * sizes.entries[i].value;
    return sums;
  }

  ScaledMatrix quantize(const op::Quantize& layout, const Matrix& x) {
    const std::vector<Operand> outputs = rig().run(layout, {rig().view(x)}, static_cast<int32_t>(x.rows));
    return {rig().read(outputs[0], x.rows), rig().read(outputs[1], x.rows)};
  }
};

TEST_P(Float8Kernels, QuantizingFillsTheRangeOfEachBlockBetweenZeros) {
  for (const auto& [layout, columns] : {std::pair(op::Quantize{0, 16, 16}, 3),
                                        {{0, 9008, 9008}, 8999},
                                        {{0, 20000, 20000}, 20000},
                                        {{120, 256, 128}, 11},
                                        {{64, 8448, 128}, 8300}}) {
    const Matrix x = noise(5, width(columns), 7);
    ScaledMatrix expected{Matrix(x.rows, layout.width), Matrix(x.rows, layout.groups())};
    expected.elements.paste(x, 0, layout.first_column);
    for (size_t index = 0; index < expected.scales.values.size(); ++index) {
      const auto block = std::span(expected.elements.values).subspan(index * layout.group, layout.group);
      const float largest =
          std::abs(std::ranges::max(block, {}, [](float value) { return std::abs(value); }));
      expected.scales.values[index] = largest / 448;
      for (float& value : block) value /= largest / 448;
    }
    expected.elements.round_to(e4m3);
    const ScaledMatrix actual = quantize(layout, x);
    EXPECT_EQ(differences(actual.scales, expected.scales), "") << columns;
    EXPECT_EQ(differences(actual.elements, expected.elements), "") << columns;
  }
}

TEST_P(Float8Kernels, ZerosStayZerosAndWhatIsNotFiniteSpoilsOnlyItsRow) {
  for (const int64_t block : {128, 256}) {
    Matrix x = noise(4, 256);
    std::ranges::fill(x[0], 0.F);
    x[1][200] = unwritten;
    x[2][3] = -INFINITY;
    const Matrix y = multiply(quantize({0, 256, block}, x), draw(8, 256, 256 / block));
    const auto is_finite = [](float value) { return std::isfinite(value); };
    EXPECT_EQ(std::ranges::count(y[0], 0.F), y.columns);
    EXPECT_TRUE(std::ranges::none_of(y.rows_in({1, 3}).values, is_finite));
    EXPECT_TRUE(std::ranges::all_of(y[3], is_finite));
  }
}

// Sums of small integers are exact, even in 14 bits.
TEST_P(Float8Kernels, ProductsOfEverySizeAreExactOnIntegers) {
  const auto integers = [&](int64_t rows, int64_t columns, int64_t blocks) {
    ScaledMatrix matrix{Matrix(rows, columns), Matrix(rows, blocks)};
    for (float& value : matrix.elements.values) value = static_cast<float>(random().between(-2, 2));
    for (float& scale : matrix.scales.values) scale = static_cast<float>(1 << random().between(0, 3)) / 64;
    return matrix;
  };
  for (const auto& [rows, outputs, columns] : {std::tuple(1, 200, 4224),
                                               {9, 72, 4224},
                                               {31, 72, 2048},
                                               {60, 136, 3200},
                                               {125, 72, 2176},
                                               {530, 1032, 256},
                                               {300, 3000, 384}}) {
    if (GetParam().is_cpu() && rows > 60) continue;  // these are for the GPU's tilings
    for (const int64_t blocks : {1, columns / 128}) {
      const ScaledMatrix x = integers(rows, columns, blocks);
      const ScaledMatrix weight = integers(outputs, columns, blocks);
      Estimates expected = reference_linear(x.values(), weight.values(), {});
      for (Estimate& sum : expected.entries) sum.slack = 0;
      EXPECT_EQ(differences(multiply(x, weight), expected, dtype()), "")
          << rows << " rows, " << blocks << " blocks";
    }
  }
}

TEST_P(Float8Kernels, ProductsMatchTheReferenceAndIgnoreTheirBatchAndSlice) {
  rig({.fixed_order = true});
  for (const auto& [columns, blocks] : {std::pair(16, 1), {1040, 1}, {128, 1}, {384, 3}}) {
    SCOPED_TRACE(columns);
    const ScaledMatrix x = draw(131, columns, blocks);
    const ScaledMatrix weight = draw(width(101), columns, blocks);
    const Matrix bias = noise(1, weight.elements.rows);
    EXPECT_EQ(differences(multiply(x, weight, bias), expected_product(x, weight, bias), dtype()), "");
    const Matrix whole = multiply(x, weight);
    const Range outputs{width(37), width(70)};
    for (const Range rows : {Range{77, 78}, {3, 30}, {20, 90}})
      EXPECT_EQ(differences(multiply(x.rows_in(rows), weight.rows_in(outputs)), whole.part(rows, outputs)),
                "");
  }
}

TEST_P(Float8Kernels, EachExpertGivesWhatItsOwnLayerWould) {
  constexpr int32_t experts = 3;
  constexpr int32_t chosen = 2;
  const int32_t outputs = width(100);
  for (const auto& [rows, blocks] : {std::pair(2, 1), {500, 1}, {2, 2}, {500, 2}}) {
    std::vector<int32_t> choices(int64_t{rows} * chosen);
    for (int32_t& choice : choices) choice = random().between(0, experts - 1);
    const auto groups =
        rig().run(op::GroupRoutes{{0, experts}}, {rig().integers(choices, per_token, chosen)}, rows);
    const ScaledMatrix x = draw(rows, 256, blocks);
    const ScaledMatrix gate = draw(experts * outputs, 256, blocks);
    const ScaledMatrix up = draw(experts * outputs, 256, blocks);
    const auto [x_elements, x_scales] = upload(x, per_token);
    op::ExpertLinear::Inputs<Operand> inputs{
        .x = x_elements, .routes = groups[0], .ends = groups[1], .x_scales = x_scales};
    const auto run = [&, count = rows] {
      const op::ExpertLinear linear{experts, outputs, ActivationFunction::relu, dtype()};
      return rig().read(rig().run(linear, inputs, count)[0], std::ssize(choices));
    };
    std::tie(inputs.weight, inputs.weight_scales) = upload(gate);
    const Matrix plain = run();
    std::tie(inputs.up, inputs.up_scales) = upload(up);
    const Matrix gated = run();

    const Matrix gates = multiply(x, gate);
    const Matrix ups = multiply(x, up);
    Estimates products{outputs};
    for (int32_t route = 0; route < std::ssize(choices); ++route) {
      const Range row{route / chosen, route / chosen + 1};
      const Range own{choices[route] * outputs, (choices[route] + 1) * outputs};
      ASSERT_EQ(differences(plain.rows_in({route, route + 1}), gates.part(row, own)), "") << route;
      for (int64_t column = own.begin; column < own.end; ++column) {
        const double product = double{std::max(gates[row.begin][column], 0.F)} * ups[row.begin][column];
        products.entries.push_back({product, 3 * roundoff(dtype()) * std::abs(product) + 1e-5});
      }
    }
    EXPECT_EQ(differences(gated, products, dtype()), "");
  }
}

INFER_DIST_TEST_ON(Float8Kernels, backend_and_portable_cases());

}  // namespace
}  // namespace infer_dist::kernels
