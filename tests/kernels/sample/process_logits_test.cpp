#include <cmath>
#include <cstring>

#include "core/passes/shard.h"
#include "core/program/token_constraint.h"
#include "kernels/sample/logits_rules.h"
#include "tests/kernels/kernel_test.h"

namespace infer_dist::kernels {
namespace {

// What processes one row.
struct Course {
  std::vector<LogitEdit> edits;
  TokenMask mask;
};

// Minus infinity for a token that cannot be drawn.
std::vector<double> processed_logits(std::span<const float> own, const Course& course,
                                     const SamplingParams& sampling) {
  std::vector<double> logits(own.begin(), own.end());
  for (const LogitEdit& edit : course.edits) {
    double& logit = logits[edit.token];
    logit += edit.bias;
    if (edit.count >= 0) logit *= std::pow(sampling.repetition_penalty, logit < 0 ? 1 : -1);
    for (int32_t time = 0; time < edit.count; ++time)
      logit -= sampling.frequency_penalty + (time == 0 ? sampling.presence_penalty : 0);
  }
  for (size_t token = 0; token < logits.size() && !course.mask.empty(); ++token) {
    if ((course.mask[token / 32] & 1U << token % 32) == 0) logits[token] = -INFINITY;
  }
  return logits;
}

class ProcessLogitsKernel : public KernelTest {
 protected:
  // Row i follows course i % courses.size(). The bucket has one row more.
  StagedLaunch stage(std::vector<StepRow> rows, const std::vector<Course>& courses) {
    const auto count = static_cast<int32_t>(rows.size());
    std::vector<ProcessedRow> kinds;
    std::vector<LogitEdit> edits;
    std::vector<uint32_t> masks;
    for (const Course& course : courses) {
      kinds.push_back({static_cast<int32_t>(edits.size()), static_cast<int32_t>(course.edits.size()),
                       course.mask.empty() ? ProcessedRow::no_mask : static_cast<int32_t>(masks.size())});
      std::ranges::copy(course.edits, std::back_inserter(edits));
      std::ranges::copy(course.mask, std::back_inserter(masks));
    }
    std::vector<ProcessedRow> processed(count);
    for (int32_t row = 0; row < count; ++row) {
      processed[row] = kinds[row % kinds.size()];
      rows[row].token_index = rows[row].slot = row;
    }
    std::vector<std::byte> bytes;
    const auto append = [&](const auto& list) {
      std::ranges::copy(std::as_bytes(std::span(list)), std::back_inserter(bytes));
    };
    append(std::array{LogitsProcessingHeader{count, static_cast<int32_t>(edits.size())}});
    append(processed);
    append(edits);
    append(masks);
    return rig().stage({.rows = rows, .logits_processing = bytes}, {count + 1, count + 1, count + 1});
  }

  Operand logits_of(const Matrix& matrix) { return with_rows(rig().constant(matrix), per_logit_row); }

  // All that one rank does, with the same logits in every row.
  std::vector<RowResult> sample(const Matrix& row, const std::vector<StepRow>& rows,
                                const std::vector<Course>& courses) {
    const auto vocabulary = static_cast<int32_t>(row.columns);
    const StagedLaunch launch = stage(rows, courses);
    Matrix logits(launch.bucket.logit_rows, shard_of(Axis{}, vocabulary, {}).width, unwritten);
    for (int64_t index = 0; index < std::ssize(rows); ++index) logits.paste(row, index, 0);
    const std::vector<Operand> processed =
        rig().run(op::ProcessLogits{{0, vocabulary}}, {logits_of(logits)}, launch);
    const Operand drawn =
        rig().run(op::Sample{vocabulary},
                  {processed[0], rig().integers(std::vector<int32_t>(logits.rows), per_token),
                   rig().slots(std::vector<Slot>(logits.rows))},
                  launch)[0];
    return rig().read<RowResult>(rig().run(op::Rescore{vocabulary}, {processed[1], drawn}, launch)[0],
                                 std::ssize(rows));
  }

  // Plain, edited, masked, and both.
  std::vector<Course> random_courses(int32_t vocabulary) {
    std::vector<Course> courses(4);
    for (const int index : {1, 3}) {
      for (int32_t token = 0; token < vocabulary; token += random().between(1, 1 + vocabulary / 700))
        courses[index].edits.push_back(
            {token, static_cast<float>(random().between(-2, 2)), random().between(-1, 3)});
      courses[index].edits[1].bias = -INFINITY;
    }
    for (const int index : {2, 3}) {
      courses[index].mask.resize(ceil_div(vocabulary, 32));
      for (uint32_t& word : courses[index].mask) word = random().between(1, 1 << 30) * 5U;
    }
    return courses;
  }

  static constexpr SamplingParams penalised{
      .repetition_penalty = 1.3F, .presence_penalty = 0.5F, .frequency_penalty = -0.2F};
};

TEST_P(ProcessLogitsKernel, EditsAndMasksEachShardAndKeepsWhatNeedsRescoring) {
  for (const auto& [vocabulary, ranks] : {std::pair(37, 1), {37, 5}, {20011, 1}, {20011, 2}}) {
    const std::vector<Course> courses = random_courses(vocabulary);
    std::vector<StepRow> rows(8, {.sampling = penalised});
    for (int32_t row = 4; row < 8; ++row) rows[row].top_logprobs = 0;
    const StagedLaunch launch = stage(rows, courses);
    const Matrix whole = noise(9, vocabulary, 3);
    for (int32_t rank = 0; rank < ranks; ++rank) {
      const Shard shard = shard_of(Axis{}, vocabulary, {"", rank, ranks});
      Matrix part(whole.rows, shard.width, 7);
      for (int64_t row = 0; row < whole.rows; ++row)
        std::copy_n(whole[row].begin() + shard.range.begin, shard.range.size(), part[row].begin());
      const std::vector<Operand> outputs =
          rig().run(op::ProcessLogits{shard.range}, {logits_of(part)}, launch);
      const Matrix processed = rig().read(outputs[0], whole.rows);
      const Matrix kept = rig().read(outputs[1], whole.rows);
      for (int64_t row = 0; row < whole.rows; ++row) {
        const std::vector<double> expected = processed_logits(whole[row], courses[row % 4], penalised);
        for (int64_t column = 0; column < shard.width; ++column) {
          const bool real = column < shard.range.size();
          const double wanted = real ? expected[shard.range.begin + column] : 7;
          const float logit = processed[row][column];
          ASSERT_TRUE(std::isinf(wanted) ? std::isfinite(logit) && logit <= -edited_logit_bound
                                         : std::abs(logit - wanted) < 1e-5)
              << "row " << row << ", column " << column << " of rank " << rank << ": " << logit;
          ASSERT_TRUE(real && row > 4 && row < 8 ? kept[row][column] == part[row][column]
                                                 : std::isnan(kept[row][column]));
        }
      }
    }
  }
}

TEST_P(ProcessLogitsKernel, ReportsTheBitsThatScoringTheTokenWould) {
  for (const int32_t vocabulary : {37, 70001}) {
    const Matrix logits = noise(1, vocabulary, 3);
    std::vector<StepRow> rows(8, {.top_logprobs = 3, .sampling = penalised});
    for (size_t row = 0; row < rows.size(); ++row) rows[row].sampling.seed = row;
    const std::vector<RowResult> drawn = sample(logits, rows, random_courses(vocabulary));
    for (size_t row = 0; row < rows.size(); ++row) rows[row].scored_token = drawn[row].chosen.token;
    const std::vector<RowResult> scored = sample(logits, rows, {Course{}});
    EXPECT_EQ(std::memcmp(drawn.data(), scored.data(), rows.size() * sizeof(RowResult)), 0);
  }
}

TEST_P(ProcessLogitsKernel, AnOverflowInTheModelStaysAnErrorAndOneInThePenaltiesIsNone) {
  Matrix logits(1, 3);
  const Course course{{{0, 0, 1}, {1, 0, 1}}, {0b110}};
  for (const float wrong : {unwritten, INFINITY, -INFINITY}) {
    logits.values = {1, wrong, 2};
    EXPECT_EQ(sample(logits, {{.top_logprobs = 0}}, {course})[0].chosen.token, RowResult::non_finite);
  }
  logits.values = {9, 8, 2};
  EXPECT_EQ(sample(logits, {{.sampling = {.repetition_penalty = 1e-38F}}}, {course})[0].chosen.token, 1);
}

TEST_P(ProcessLogitsKernel, ABannedTokenIsDrawnIfTheMaskLeavesNoOther) {
  const Course course{{{2, -INFINITY}}, {0b100}};
  for (const float temperature : {0.F, 1e-5F, 1e6F})
    EXPECT_EQ(sample(noise(1, 9), {{.sampling = {temperature, 0.9F}}}, {course})[0].chosen.token, 2);
}

TEST_P(ProcessLogitsKernel, DrawsFollowTheProcessedDistribution) {
  Matrix logits(1, 8);
  logits.values = {0.3F, -1, 1.5F, 0.9F, -0.4F, 2, 0.9F, -1.6F};
  const std::vector<LogitEdit> seen = {{1, 0, 0}, {2, 0, 3}, {4, 0, 1}, {5, 0, 0}, {6, 0, 1}};
  const std::vector<std::pair<SamplingParams, Course>> cases = {
      {{.repetition_penalty = 2}, {seen}},
      {{.presence_penalty = 1}, {seen}},
      {{.frequency_penalty = 0.6F}, {seen}},
      {{}, {{{1, 2}, {5, -1.5F}}}},
      {{}, {{{5, -INFINITY}}}},
      {{.temperature = 2}, {{}, {0b10011011}}},
      {{.temperature = 1.5F, .top_k = 6, .repetition_penalty = 1.5F, .frequency_penalty = 0.3F},
       {seen, {0b01110110}}}};
  for (const auto& [sampling, course] : cases) {
    std::vector<StepRow> rows(2000, {.sampling = sampling});
    for (size_t row = 0; row < rows.size(); ++row) rows[row].sampling.seed = row;
    std::vector<double> weights = processed_logits(logits[0], course, sampling);
    for (double& weight : weights) weight = std::exp(weight / sampling.temperature);
    EXPECT_TRUE(follow_distribution(sample(logits, rows, {course}), weights));
    for (size_t token = 0; token < weights.size(); ++token) weights[token] = std::exp(logits.values[token]);
    EXPECT_FALSE(follow_distribution(sample(logits, rows, {course}), weights));
  }
}

INFER_DIST_TEST_ON(ProcessLogitsKernel, backend_cases({DType::float32}));

}  // namespace
}  // namespace infer_dist::kernels
