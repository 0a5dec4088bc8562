// Tests dropout's random values. The harness checks that the output follows from them.

#include <gmock/gmock.h>

#include <cmath>

#include "kernels/attention/elements/philox.h"
#include "tests/kernels/attention/harness/harness.h"
#include "tests/support/backends.h"

namespace infer_dist::kernels {
namespace {

// The known-answer vectors that Philox's authors publish with Random123.
TEST(Philox, GivesThePublishedAnswers) {
  using testing::FieldsAre;
  EXPECT_THAT(philox({0, 0, 0, 0}, 0, 0), FieldsAre(0x6627e8d5U, 0xe169c58dU, 0xbc57ac4cU, 0x9b00dbd8U));
  EXPECT_THAT(philox({~0U, ~0U, ~0U, ~0U}, ~0U, ~0U),
              FieldsAre(0x408f276dU, 0x41c83b0eU, 0xa20bc7c6U, 0x6d5451fdU));
  EXPECT_THAT(philox({0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344}, 0xa4093822, 0x299f31d0),
              FieldsAre(0xd16cfe09U, 0x94fdccebU, 0x5001e420U, 0x24126ea1U));
}

// Dropout's values for a small case, as [sequence, query, head, key].
std::vector<float> random_values(const Bench& bench, uint64_t seed, uint64_t offset, bool on_device = false) {
  AttentionCase problem = plain_case({{30, 99}, {30, 99}});
  problem.dropout = 0.25;
  problem.device_seed = on_device;
  Scene scene(problem, bench.backend());
  AttentionTensors tensors = scene.tensors();
  tensors.dropout.seed = seed - (on_device ? scene.device_seed.at<int64_t>(0) : 0);
  tensors.dropout.offset = offset - (on_device ? scene.device_offset.at<int64_t>(0) : 0);
  Attention attention = bench.attention(problem.spec, {});
  attention.plan(scene.batch(), bench.stream());
  attention.run(tensors, bench.stream());
  bench.wait();
  scene.random_values.download();
  const auto* values = &scene.random_values.at<float>(0);
  const size_t count = scene.random_values.bytes().size() / sizeof(float);
  return {values, values + count};
}

// The correlation, measured in standard deviations of the correlation of independent uniform values.
double correlation(std::span<const float> a, std::span<const float> b) {
  double sum = 0;
  for (size_t i = 0; i < b.size(); ++i) sum += 12 * (a[i] - 0.5) * (b[i] - 0.5);
  return std::abs(sum) / std::sqrt(b.size());
}

using Dropout = PlaceTest;

TEST_P(Dropout, ValuesAreUniformAndIndependent) {
  const std::vector<float> values = random_values(bench(), 1, 0);
  constexpr int bins = 50;
  std::vector<double> counts(bins);
  for (const float value : values) ++counts.at(static_cast<size_t>(double{value} * bins));
  const double mean = static_cast<double>(values.size()) / bins;
  double chi_squared = 0;
  for (const double count : counts) chi_squared += (count - mean) * (count - mean) / mean;
  EXPECT_LT(chi_squared, bins + 5 * std::sqrt(2 * bins));
  // The distances to the next key, head, query and sequence, and to the next query's next key.
  for (const size_t distance : {1, 100, 800, 24000, 801}) {
    EXPECT_LT(correlation(values, std::span(values).subspan(distance)), 5) << distance;
  }
}

TEST_P(Dropout, AllOfSeedAndOffsetCounts) {
  const std::vector<float> values = random_values(bench(), 1, 0);
  const uint64_t high = uint64_t{1} << 40;
  for (const auto& [seed, offset] :
       {std::pair<uint64_t, uint64_t>{2, 0}, {1 + high, 0}, {1, 1}, {1, high}, {0, 1}}) {
    EXPECT_LT(correlation(values, random_values(bench(), seed, offset)), 5) << seed << ", " << offset;
  }
}

TEST_P(Dropout, ValuesAreTheSameOnAnyDeviceAndWhereverTheSeedLies) {
  const std::vector<float> on_cpu = random_values(Bench(all_places().front()), 7, 3);
  EXPECT_TRUE(random_values(bench(), 7, 3) == on_cpu);
  EXPECT_TRUE(random_values(bench(), 7, 3, true) == on_cpu);
}

INFER_DIST_TEST_ON(Dropout, each_device());

}  // namespace
}  // namespace infer_dist::kernels
