#include <algorithm>
#include <cmath>

#include "tests/kernels/kernel_test.h"

namespace infer_dist::kernels {
namespace {

class ExpertKernels : public KernelTest {
 protected:
  // Of `rows` rows, unevenly: most go to the first experts, and every fifth expert gets none.
  std::vector<int32_t> draw_choices(int32_t rows, int32_t chosen, int32_t experts) {
    std::vector<int32_t> choices(int64_t{rows} * chosen);
    for (int32_t& choice : choices) {
      choice = random().between(0, random().between(0, experts - 1));
      if (choice % 5 == 4) choice = op::Route::no_expert;
    }
    return choices;
  }

  void check_routing(const op::Route& route) {
    constexpr int32_t rows = 9;
    constexpr int32_t padded = 11;
    // Few distinct values, so that many tie.
    Matrix logits = random().matrix(padded, route.experts + 3, DType::float32, 3);
    for (float& logit : logits.values) logit = std::round(logit) / 2;
    for (float& logit : logits[1]) logit += 200;
    const Operand input = with_rows(rig().constant(logits, DType::float32), per_logit_row);
    const Bucket bucket{16, 16, padded};
    const BoundOp bound = rig().bind(route, {input}, {bucket});
    rig().run(bound, rig().stage({.rows = std::vector<StepRow>(rows)}, bucket));

    std::vector<int32_t> choices;
    Estimates weights{route.top_k};
    for (int32_t row = 0; row < rows; ++row) {
      const std::span<const float> own = logits[row].first(route.experts);
      std::vector<int32_t> ranked = ranked_tokens(own);
      ranked.resize(route.top_k);
      std::vector<float> best;
      std::ranges::transform(ranked, std::back_inserter(best), [&](int32_t expert) { return own[expert]; });
      for (const float logit : best)
        weights.entries.push_back({std::exp(logit - log_sum_exp(route.renormalize ? best : own)), 1e-5});
      choices.insert(choices.end(), ranked.begin(), ranked.end());
    }
    choices.resize(int64_t{padded} * route.top_k, op::Route::no_expert);
    EXPECT_EQ(rig().read<int32_t>(bound.outputs[0], std::ssize(choices)), choices);
    EXPECT_EQ(errors(bound.outputs[1], weights), "");
  }

  struct Product {
    int32_t rows;
    int32_t chosen;
    int32_t experts;
    Range held;
    int32_t outputs;
    int32_t depth;
    bool gated;  // and then x has a row for each token, and else one for each route
  };

  Matrix multiply(const Product& sizes, const Matrix& x, const std::vector<int32_t>& choices,
                  const std::vector<Matrix>& weights) {
    const auto rows = static_cast<int32_t>(choices.size() / sizes.chosen);
    const std::vector<Operand> groups =
        rig().run(op::GroupRoutes{sizes.held}, {rig().integers(choices, per_token, sizes.chosen)}, rows);
    op::ExpertLinear::Inputs<Operand> inputs{rig().view(x, {symbol::tokens, sizes.gated ? 1 : sizes.chosen}),
                                             groups[0], groups[1]};
    inputs.weight = rig().constant(weights[0]);
    if (sizes.gated) inputs.up = rig().constant(weights[1]);
    return rig().read(rig().run(op::ExpertLinear{sizes.experts, sizes.outputs}, inputs, rows)[0],
                      std::ssize(choices));
  }

  // Against the reference, and for the first row also against a batch of that row alone.
  void check_product(const Product& sizes) {
    SCOPED_TRACE(fmt::format("{} rows, {} experts, gated {}", sizes.rows, sizes.experts, sizes.gated));
    std::vector<int32_t> choices = draw_choices(sizes.rows, sizes.chosen, sizes.experts);
    choices[0] = static_cast<int32_t>(sizes.held.begin);
    const int32_t routes_per_row = sizes.gated ? sizes.chosen : 1;
    const Matrix x = noise(std::ssize(choices) / routes_per_row, sizes.depth);
    std::vector<Matrix> weights(sizes.gated ? 2 : 1);
    for (Matrix& weight : weights) weight = noise(sizes.held.size() * sizes.outputs, sizes.depth, 0.1F);
    const Matrix actual = multiply(sizes, x, choices, weights);

    for (int64_t route = 0; route < std::ssize(choices); ++route) {
      const Matrix own = actual.rows_in({route, route + 1});
      if (!sizes.held.contains(choices[route])) {
        ASSERT_EQ(differences(own, Matrix(1, sizes.outputs, unwritten)), "") << route;
        continue;
      }
      const int64_t first = (choices[route] - sizes.held.begin) * sizes.outputs;
      const auto product = [&](const Matrix& weight) {
        return reference_linear(x.rows_in({route / routes_per_row, route / routes_per_row + 1}),
                                weight.rows_in({first, first + sizes.outputs}), {});
      };
      const Estimates expected =
          sizes.gated ? gate(product(weights[0]), product(weights[1])) : product(weights[0]);
      ASSERT_EQ(differences(own, expected, dtype()), "") << route;
    }
    choices.resize(sizes.chosen);
    EXPECT_EQ(differences(multiply(sizes, x, choices, weights), actual.rows_in({0, sizes.chosen})), "");
  }

  static Estimates gate(Estimates gates, const Estimates& ups) {
    for (size_t i = 0; i < ups.entries.size(); ++i) {
      // Both may be rounded first.
      const double value = gates.entries[i].value;
      const double slack = gates.entries[i].slack + roundoff(dtype()) * std::abs(value);
      Estimate up = ups.entries[i];
      up.slack += roundoff(dtype()) * std::abs(up.value);
      const double silu = value / (1 + std::exp(-value));
      gates.entries[i] = {silu * up.value,
                          (2 * slack + 1e-5) * std::abs(up.value) + 2 * up.slack * std::abs(silu) + 1e-7};
    }
    return gates;
  }
};

TEST_P(ExpertKernels, RoutesGoToTheLikeliestAndPaddingToNone) {
  for (const op::Route& route :
       {op::Route{1, 1, true}, {8, 2, true}, {8, 8, false}, {128, 8, false}, {1024, 32, true}}) {
    SCOPED_TRACE(route.experts);
    check_routing(route);
  }
}

TEST_P(ExpertKernels, ARowOfNanStillChoosesExpertsThatExist) {
  const Operand logits = with_rows(rig().constant(Matrix(1, 40, unwritten), DType::float32), per_token);
  const std::vector<Operand> outputs = rig().run(op::Route{37, 3, true}, {logits}, 1);
  EXPECT_EQ(rig().read<int32_t>(outputs[0], 3), (std::vector{0, 1, 2}));
  EXPECT_TRUE(std::isnan(rig().read<float>(outputs[1], 1)[0]));
}

TEST_P(ExpertKernels, GroupsHoldEachRouteToAHeldExpertOnce) {
  for (const auto& [experts, held] : {std::pair(8, Range{0, 8}), {130, {41, 90}}, {1024, {0, 1024}}}) {
    const std::vector<int32_t> choices = draw_choices(700, 3, experts);
    const auto outputs = rig().run(op::GroupRoutes{held}, {rig().integers(choices, per_token, 3)}, 700);
    const auto ends = rig().read<int32_t>(outputs[1], held.size());
    auto routes = rig().read<int32_t>(outputs[0], ends.back());
    std::vector<int32_t> expected;
    for (int64_t expert = held.begin; expert < held.end; ++expert) {
      const int64_t begin = std::ssize(expected);
      for (int32_t route = 0; route < std::ssize(choices); ++route) {
        if (choices[route] == expert) expected.push_back(route);
      }
      ASSERT_EQ(ends[expert - held.begin], expected.size());
      std::sort(routes.begin() + begin, routes.begin() + std::ssize(expected));
    }
    EXPECT_EQ(routes, expected);
  }
}

TEST_P(ExpertKernels, ProductsMatchTheReferenceAndIgnoreTheirBatch) {
  for (const bool gated : {false, true}) {
    check_product({1, 8, 128, {0, 128}, width(5), width(30), gated});
    check_product({20, 2, 70, {3, 68}, width(21), width(260), gated});
    check_product({170, 2, 4, {0, 3}, width(100), width(33), gated});
  }
}

// From 30 to 600 routes for an expert, and more tiles than a GPU has multiprocessors.
TEST_P(ExpertKernels, ProductsTakeGroupsOfEveryHeight) {
  if (GetParam().is_cpu()) GTEST_SKIP() << "only a GPU's tiles have a height";
  for (const bool gated : {false, true})
    check_product({2200, 2, 40, {0, 40}, width(gated ? 260 : 520), 72, gated});
  check_product({400, 2, 3, {0, 3}, 72, 1096, true});
}

TEST_P(ExpertKernels, SumsTakeOnlyHeldExperts) {
  constexpr int32_t rows = 6;
  constexpr int32_t chosen = 3;
  for (const Range held : {Range{0, 7}, {1, 3}, {2, 2}}) {
    const std::vector<int32_t> choices = draw_choices(rows, chosen, 7);
    Matrix parts = noise(rows * chosen, width(2100));
    const Matrix weights = random().matrix(rows, chosen, DType::float32);
    Estimates expected{parts.columns, std::vector<Estimate>(rows * parts.columns, {0, 1e-5})};
    for (int32_t route = 0; route < rows * chosen; ++route) {
      if (!held.contains(choices[route])) std::ranges::fill(parts[route], unwritten);
      for (int64_t column = 0; held.contains(choices[route]) && column < parts.columns; ++column)
        expected.entries[route / chosen * parts.columns + column].value +=
            weights.values[route] * parts[route][column];
    }
    const Operand weights_operand = with_rows(rig().constant(weights, DType::float32), per_token);
    const op::SumExperts::Inputs<Operand> inputs{rig().view(parts, {symbol::tokens, chosen}),
                                                 rig().integers(choices, per_token, chosen), weights_operand};
    EXPECT_EQ(errors(rig().run(op::SumExperts{held}, inputs, rows)[0], expected), "");
  }
}

INFER_DIST_TEST_ON(ExpertKernels, backend_and_portable_cases());

}  // namespace
}  // namespace infer_dist::kernels
