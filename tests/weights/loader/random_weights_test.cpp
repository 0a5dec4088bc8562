#include "weights/loader/random_weights.h"

#include <cmath>
#include <random>
#include <set>

#include "tests/weights/test_checkpoint.h"

namespace infer_dist::weights {
namespace {

std::unique_ptr<Checkpoint> random_weights_for(const std::vector<TensorInfo>& tensors) {
  return make_random_weights(*open_documents_only("tests/fixtures/models/llama"), tensors);
}

TEST(RandomWeights, AreNormalInEveryType) {
  for (const DType dtype : {DType::float32, DType::float16, DType::bfloat16}) {
    constexpr int64_t count = 1 << 16;
    const std::vector<TensorInfo> tensors = {
        {"up.weight", dtype, {256, 256}}, {"up.bias", dtype, {count}}, {"norm.weight", dtype, {count}}};
    const auto source = random_weights_for(tensors);
    for (const TensorInfo& tensor : tensors) {
      std::vector<float> values(count);
      convert_elements(block_of(*source, tensor.name, {0, tensor.rows()}, {0, tensor.columns()}).data(),
                       dtype, values.data(), DType::float32, count);
      std::array<double, 4> moments{};
      for (const float value : values) {
        const double standard = (value - (tensor.name == "norm.weight" ? 1.0 : 0.0)) / 0.02;
        double power = 1.0 / count;
        for (double& moment : moments) moment += power *= standard;
      }
      EXPECT_NEAR(moments[0], 0, 0.03);
      EXPECT_NEAR(moments[1], 1, 0.04);
      EXPECT_NEAR(moments[2], 0, 0.1);
      EXPECT_NEAR(moments[3], 3, 0.25);
    }
  }
}

TEST(RandomWeights, DependOnNameRowAndColumnAlone) {
  const auto source =
      random_weights_for({{"a", DType::bfloat16, {2000, 150}}, {"b", DType::bfloat16, {2000, 150}}});
  const auto larger = random_weights_for({{"b", DType::bfloat16, {3000, 200}}});
  std::mt19937 random(2);
  const auto below = [&](int64_t limit) { return static_cast<int64_t>(random() % limit); };
  for (int i = 0; i < 200; ++i) {
    const int64_t row = below(1999);
    const Range columns{below(76), 75 + below(76)};
    const auto cut = [&](int64_t which) {
      return block_of(*larger, "b", {which, which + 1}, {0, 200})
          .substr(columns.begin * 2, columns.size() * 2);
    };
    EXPECT_EQ(block_of(*source, "b", {row, row + 2}, columns), cut(row) + cut(row + 1));
  }

  // Equal rows in an output head would tie their tokens.
  std::set<std::string> rows;
  for (int64_t row = 0; row < 4000; ++row) {
    rows.insert(block_of(*source, row % 2 == 0 ? "a" : "b", {row / 2, row / 2 + 1}, {0, 64}));
  }
  EXPECT_EQ(rows.size(), 4000);
  EXPECT_EQ(source->find("c"), nullptr);
}

}  // namespace
}  // namespace infer_dist::weights
