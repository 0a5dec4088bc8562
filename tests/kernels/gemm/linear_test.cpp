#include "tests/kernels/kernel_test.h"

namespace infer_dist::kernels {
namespace {

class LinearKernel : public KernelTest {
 protected:
  void check(int32_t rows, int32_t outputs, int32_t depth, bool biased, bool float32_output,
             DType weight_dtype) {
    SCOPED_TRACE(fmt::format("{} rows, {} outputs, depth {}, bias {}, float32 output {}, {} weights", rows,
                             outputs, depth, biased, float32_output, name_of(weight_dtype)));
    const Matrix x = noise(rows, depth);
    const Matrix weight = random().matrix(outputs, depth, weight_dtype, 0.1F);
    const Matrix bias = noise(biased ? 1 : 0, outputs);
    op::Linear::Inputs<Operand> inputs{rig().view(x), rig().constant(weight, weight_dtype)};
    if (biased) inputs.bias = rig().constant(bias, float32_output ? DType::float32 : dtype());
    EXPECT_EQ(errors(rig().run(op::Linear{float32_output ? DType::float32 : dtype()}, inputs, rows)[0],
                     reference_linear(x, weight, bias)),
              "");
  }

  void check_shapes(std::initializer_list<int32_t> row_counts) {
    int turn = 0;
    for (const int32_t rows : row_counts) {
      for (const auto& [outputs, depth] : {std::pair(3, 5), {101, 64}, {50, 1571}}) {
        ++turn;
        check(rows, width(outputs), width(depth), turn % 2 == 0, turn % 4 >= 2, dtype());
      }
    }
  }
};

TEST_P(LinearKernel, MatchesTheReferenceOnFewRows) { check_shapes({1, 2, 4, 5, 8, 9, 16, 17, 32}); }

TEST_P(LinearKernel, MatchesTheReferenceOnManyRows) { check_shapes({33, 70, 300}); }

TEST_P(LinearKernel, HandlesManyOutputs) {
  for (const int32_t rows : {1, 9, 17}) check(rows, width(9001), 72, false, true, dtype());
}

TEST_P(LinearKernel, HandlesLongRows) {
  for (const int32_t rows : {1, 8, 9, 30, 33}) check(rows, width(21), width(4500), rows == 8, false, dtype());
  check(1, width(9), width(32790), true, false, dtype());
}

TEST_P(LinearKernel, RunsEachBucketOnItsOwnRows) {
  const Matrix x = noise(40, 64);
  const Matrix weight = noise(24, 64);
  const BoundOp bound = rig().bind(op::Linear{}, {rig().view(x, per_logit_row), rig().constant(weight)},
                                   {{64, 8, 3}, {64, 64, 40}});
  rig().run(bound, rig().stage({}, {64, 8, 3}));
  const Matrix few = rig().read(bound.outputs[0], 40);
  EXPECT_EQ(differences(few.rows_in({0, 3}), reference_linear(x.rows_in({0, 3}), weight, {}), dtype()), "");
  EXPECT_EQ(differences(few.rows_in({3, 40}), Matrix(37, 24, unwritten)), "");
  rig().run(bound, rig().stage({}, {64, 64, 40}));
  EXPECT_EQ(errors(bound.outputs[0], reference_linear(x, weight, {})), "");
}

TEST_P(LinearKernel, KeepsNanInItsRow) {
  Matrix x = noise(7, width(70));
  const Matrix weight = noise(width(10), x.columns);
  x.paste(Matrix(2, x.columns, unwritten), 5, 0);
  const Operand output = rig().run(op::Linear{}, {rig().view(x), rig().constant(weight)}, 7)[0];
  EXPECT_EQ(errors(output, reference_linear(x.rows_in({0, 5}), weight, {})), "");
}

TEST_P(LinearKernel, FixedOrderMatchesTheReference) {
  rig({.fixed_order = true});
  check_shapes({1, 16, 17, 35, 140});
}

TEST_P(LinearKernel, FixedOrderGivesTheSameBitsInAnyBatchAndSlice) {
  rig({.fixed_order = true});
  const Matrix x = noise(130, width(2051));
  const Matrix weight = noise(width(125), x.columns, 0.1F);
  const auto product = [&](Range rows, Range outputs) {
    const op::Linear::Inputs<Operand> inputs{rig().view(x.rows_in(rows)),
                                             rig().constant(weight.rows_in(outputs))};
    return rig().read(rig().run(op::Linear{}, inputs, rows.size())[0], rows.size());
  };
  const Matrix whole = product({0, x.rows}, {0, weight.rows});
  EXPECT_EQ(differences(whole.rows_in({0, 2}), reference_linear(x.rows_in({0, 2}), weight, {}), dtype()), "");
  for (const Range rows : {Range{77, 78}, {3, 19}, {20, 50}, {60, 125}}) {
    for (const Range outputs : {Range{0, weight.rows}, {width(37), width(70)}}) {
      EXPECT_EQ(differences(product(rows, outputs), whole.part(rows, outputs)), "")
          << rows.size() << " rows, " << outputs.size() << " outputs";
    }
  }
}

// On an H100, these outputs take halved tiles for up to 32 rows.
TEST_P(LinearKernel, FixedOrderGivesTheSameBitsWhereTilesWouldFillHalfTheGpu) {
  rig({.fixed_order = true});
  const Matrix x = noise(40, width(300));
  const Matrix weight = noise(width(3001), x.columns, 0.1F);
  const Matrix bias = noise(1, weight.rows);
  for (const bool float32_output : {false, true}) {
    const auto product = [&](int32_t rows) {
      const op::Linear::Inputs<Operand> inputs{
          rig().view(x.rows_in({0, rows})), rig().constant(weight),
          rig().constant(bias, float32_output ? DType::float32 : dtype())};
      return rig().read(rig().run(op::Linear{float32_output ? DType::float32 : dtype()}, inputs, rows)[0],
                        rows);
    };
    const Matrix whole = product(40);
    for (const int32_t rows : {1, 5, 13, 32})
      EXPECT_EQ(differences(product(rows), whole.rows_in({0, rows})), "") << rows << " rows";
  }
}

std::vector<BackendCase> linear_cases() {
  std::vector<BackendCase> cases = backend_cases();
  cases.push_back(portable_case());
  return cases;
}

INFER_DIST_TEST_ON(LinearKernel, linear_cases());

using LinearWithNarrowWeights = LinearKernel;

TEST_P(LinearWithNarrowWeights, MatchesTheReference) {
  for (const DType weights : {DType::bfloat16, DType::float16}) {
    for (const int32_t rows : {1, 2, 3, 4, 5, 6, 13, 100})
      check(rows, 53, 801, rows % 2 == 0, false, weights);
  }
}

TEST_P(LinearWithNarrowWeights, WidensEveryValueExactly) {
  std::vector<uint16_t> patterns(1 << 16);
  for (size_t bits = 0; bits < patterns.size(); ++bits) patterns[bits] = bits;
  for (const DType narrow : {DType::bfloat16, DType::float16}) {
    const Operand weight = rig().blank(matrix_type(narrow, 1 << 16, 1), 1 << 16);
    rig().write(weight, patterns);
    Matrix expected(1, 1 << 16);
    convert_elements(patterns.data(), narrow, expected.values.data(), DType::float32, 1 << 16);
    expected.values[0x8000] = 0;  // a sum that starts from zero loses the sign of zero
    EXPECT_EQ(errors(rig().run(op::Linear{}, {rig().view(Matrix(1, 1, 1)), weight}, 1)[0], expected), "");
  }
}

TEST_P(LinearWithNarrowWeights, GivesTheSameBitsOnAnyNumberOfThreads) {
  const Matrix x = noise(60, 900);
  const Matrix weight = random().matrix(200, 900, DType::bfloat16);
  const auto product = [&](int threads, int32_t rows) {
    Rig other(GetParam().make({}, threads), dtype());
    return other.read(
        other.run(op::Linear{}, {other.view(x), other.constant(weight, DType::bfloat16)}, rows)[0], rows);
  };
  const Matrix alone = product(1, 60);
  EXPECT_EQ(differences(product(7, 60), alone), "");
  EXPECT_EQ(differences(product(2, 1), alone.rows_in({0, 1})), "");
}

INFER_DIST_TEST_ON(LinearWithNarrowWeights, cpu_backend_cases());

}  // namespace
}  // namespace infer_dist::kernels
