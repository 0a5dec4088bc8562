#include "engine/plan/buckets.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "tests/support/random.h"

namespace infer_dist::engine {
namespace {

void check_bucket(const BucketSet& buckets, const EngineLimits& limits, int32_t tokens, int32_t sequences,
                  int32_t rows) {
  const Step step{std::vector<StepSequence>(sequences), std::vector<int32_t>(tokens),
                  std::vector<StepRow>(rows)};
  const auto [bucket, replay] = buckets.padded(step);
  ASSERT_TRUE(tokens <= bucket.tokens && bucket.tokens <= limits.max_tokens);
  ASSERT_TRUE(sequences <= bucket.sequences && bucket.sequences <= limits.max_sequences);
  ASSERT_TRUE(std::max(rows, 1) <= bucket.logit_rows && bucket.logit_rows <= limits.max_logit_rows);
  ASSERT_EQ(bucket.decode_only, tokens == sequences);

  // Kernels are bound for the counts in `all` and no others.
  for (const auto count : {&Bucket::tokens, &Bucket::sequences, &Bucket::logit_rows})
    ASSERT_GT(std::ranges::count(buckets.all(), bucket.*count, count), 0);

  if (replay >= 0) {
    ASSERT_EQ(buckets.replayed().at(replay), bucket);
  } else {
    ASSERT_FALSE(bucket.decode_only);
    ASSERT_GT(tokens, 512);
  }
  if (bucket.decode_only || replay < 0) {
    ASSERT_LE(bucket.tokens - tokens, std::max(7, tokens / 8));
  }
}

TEST(BucketSet, CoversEveryLegalStep) {
  Dice dice(1);
  for (const int32_t max_tokens : {1, 2, 7, 8, 9, 16, 17, 100, 511, 512, 513, 600, 8192}) {
    for (const int32_t wanted_sequences : {1, 3, 8, 37, 1024}) {
      EngineLimits limits{.max_tokens = max_tokens, .max_sequences = std::min(wanted_sequences, max_tokens)};
      limits.max_logit_rows = dice.between(limits.max_sequences, max_tokens);
      const BucketSet buckets(limits);
      ASSERT_EQ(buckets.largest(), (Bucket{max_tokens, limits.max_sequences, limits.max_logit_rows}));
      for (int32_t tokens = max_tokens; tokens > 0; tokens -= tokens > 600 ? 97 : 1) {
        SCOPED_TRACE(testing::Message() << tokens << " of " << max_tokens << ", " << wanted_sequences);
        const int32_t sequences = std::min(tokens, limits.max_sequences);
        const int32_t rows = std::min(tokens, limits.max_logit_rows);
        ASSERT_NO_FATAL_FAILURE(check_bucket(buckets, limits, tokens, sequences, rows));
        ASSERT_NO_FATAL_FAILURE(
            check_bucket(buckets, limits, tokens, dice.between(1, sequences), dice.between(0, rows)));
      }
    }
  }
}

TEST(BucketSet, PadsTheTokensOfAStepThatHasMoreLogitRows) {
  const BucketSet buckets(EngineLimits{.max_tokens = 1024, .max_sequences = 8, .max_logit_rows = 1024});
  for (const int32_t tokens : {1, 5}) {
    for (const int32_t rows : {6, 9, 200, 600}) {
      const Step step{std::vector<StepSequence>(1), std::vector<int32_t>(tokens), std::vector<StepRow>(rows)};
      const Bucket bucket = buckets.padded(step).bucket;
      EXPECT_GE(bucket.logit_rows, rows);
      EXPECT_GE(bucket.tokens, bucket.logit_rows);
    }
  }
}

}  // namespace
}  // namespace infer_dist::engine
