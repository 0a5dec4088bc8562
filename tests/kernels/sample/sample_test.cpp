#include <cmath>

#include "core/passes/shard.h"
#include "kernels/sample/logits_rules.h"
#include "kernels/sample/sharded_row.h"
#include "tests/kernels/kernel_test.h"

namespace infer_dist::kernels {
namespace {

constexpr int32_t old_token = 777;  // in every slot at first

class SampleKernel : public KernelTest {
 protected:
  static int32_t position_of(int64_t row) { return static_cast<int32_t>(row * 5 % 4096); }

  // Runs `rows`, row i on row i % logits.rows of the logits, in a padded bucket. Tokens and slots are
  // dealt in reverse, so that a kernel that mixes up the indices fails.
  std::vector<RowResult> sample(const Matrix& logits, std::vector<StepRow> rows, int32_t ranks = 1,
                                bool held_back = false) {
    const auto count = static_cast<int32_t>(rows.size());
    const Bucket bucket{count + 2, count + 2, count + 2};
    Matrix padded(bucket.logit_rows, shard_of(Axis{}, logits.columns, {"", 0, ranks}).width * ranks,
                  unwritten);
    std::vector<int32_t> positions(bucket.tokens);
    for (int32_t row = 0; row < count; ++row) {
      padded.paste(logits.rows_in({row % logits.rows, row % logits.rows + 1}), row, 0);
      rows[row].token_index = count - row;
      rows[row].slot = count + 1 - row;
      positions[rows[row].token_index] = position_of(row);
    }
    const Operand input = with_rows(rig().constant(padded), per_logit_row);
    const Operand slots = rig().slots(std::vector<Slot>(bucket.sequences, {old_token, 9}));
    const StagedLaunch launch =
        rig().stage({.token_ids = positions, .rows = rows, .sampling_held_back = held_back}, bucket);
    const auto vocabulary = static_cast<int32_t>(logits.columns);
    op::Sample::Inputs<Operand> inputs{input, rig().integers(positions, per_token), slots};
    if (ranks > 1) {
      inputs.results = exchange_candidates(inputs, vocabulary, ranks, launch);
      const auto settled = rig().read<RowResult>(inputs.results, count);
      for (int32_t row = 0; row < count && !held_back; ++row) {
        EXPECT_EQ(settled[row].chosen.token == unwritten_integer,
                  settling_exchange(rows[row]) == Exchange::logits);
      }
      // So that the last op cannot mend what the others got wrong.
      for (int32_t row = 0; row < count; ++row) {
        if (settling_exchange(rows[row]) != Exchange::logits) std::ranges::fill(padded[row], unwritten);
      }
      rig().write(input, padded);
    }

    std::vector<RowResult> results =
        rig().read<RowResult>(rig().run(op::Sample{vocabulary}, inputs, launch)[0], bucket.logit_rows);
    std::vector<int32_t> slot_words;
    for (int32_t row = count + 1; row >= 0; --row) {
      const bool runs = row < count && !held_back;
      EXPECT_EQ(results[row].chosen.token != unwritten_integer, runs) << "row " << row;
      const bool draws = runs && rows[row].scored_token < 0;
      slot_words.insert(slot_words.end(), {draws ? std::max(results[row].chosen.token, 0) : old_token, 9});
    }
    // Row i has slot count + 1 - i, so the padding rows stand for slots 0 and 1.
    EXPECT_EQ(rig().read<int32_t>(slots, std::ssize(slot_words)), slot_words);
    results.resize(count);
    return results;
  }

  // On whole rows and on shards, of which a small vocabulary leaves some empty.
  void check(const Matrix& logits, const std::vector<StepRow>& rows) {
    for (const int32_t ranks : {1, 2, 5}) check(logits, rows, ranks);
  }

  void check(const Matrix& logits, const std::vector<StepRow>& rows, int32_t ranks) {
    SCOPED_TRACE(fmt::format("{} ranks", ranks));
    const std::vector<RowResult> results = sample(logits, rows, ranks);
    for (int64_t source = 0; source < logits.rows; ++source) {
      const std::vector<int32_t> ranked = ranked_tokens(logits[source]);
      for (int64_t index = source; index < std::ssize(rows); index += logits.rows) {
        const StepRow& row = rows[index];
        const int32_t token = results[index].chosen.token;
        SCOPED_TRACE(
            fmt::format("vocabulary {}, row {}, temperature {}, top-k {}, top-p {}, min-p {}: token {}",
                        logits.columns, index, row.sampling.temperature, row.sampling.top_k,
                        row.sampling.top_p, row.sampling.min_p, token));
        ASSERT_TRUE(row.scored_token >= 0
                        ? token == row.scored_token
                        : wins_draw(token, logits[source], ranked, row.sampling, position_of(index)));
        if (row.top_logprobs >= 0) check_logprobs(logits[source], ranked, results[index], row.top_logprobs);
      }
    }
  }

  // Every kind of filter, alone and together, and every kind of request for log-probabilities.
  std::vector<StepRow> varied_rows(int32_t vocabulary, int32_t rounds) {
    const std::vector<SamplingParams> filters{
        {.temperature = 0},
        {},
        {.temperature = 4},
        {.top_k = 1},
        {.temperature = 5, .top_k = 3},
        {.temperature = 2, .top_k = vocabulary / 2},
        {.top_k = vocabulary + 5},
        {.temperature = 0.7F, .top_p = 0.9F},
        {.temperature = 3, .top_p = 0.3F},
        {.top_p = 1e-9F},
        {.temperature = 2, .min_p = 0.2F},
        {.min_p = 1},
        {.temperature = 6, .top_p = 0.5F, .top_k = 40},
        {.temperature = 9, .top_p = 0.7F, .top_k = most_listed_tokens},
        {.temperature = 9, .top_k = most_listed_tokens + 1},
        {.temperature = 3, .top_p = 0.8F, .min_p = 0.1F},
        {.temperature = 50, .top_p = 0.01F},
        {.temperature = 1.5F, .top_p = 0.95F, .min_p = 0.05F, .top_k = 1000}};
    std::vector<StepRow> rows;
    for (int32_t round = 0; round < rounds; ++round) {
      for (SamplingParams sampling : filters) {
        sampling.seed = static_cast<uint64_t>(random().between(0, 1 << 30)) * 0x300000001;
        rows.push_back({.top_logprobs = std::array{-1, 0, 3, -1, max_top_logprobs}[rows.size() % 5],
                        .sampling = sampling});
      }
      rows.push_back({.scored_token = round == 0 ? vocabulary - 1 : random().between(0, vocabulary - 1),
                      .top_logprobs = 2});
    }
    return rows;
  }

 private:
  Operand gather(const std::vector<Operand>& parts, const Bucket& bucket) {
    std::vector<std::byte> bytes;
    for (const Operand& part : parts)
      std::ranges::copy(rig().read<std::byte>(part, bucket.logit_rows * part.columns()),
                        std::back_inserter(bytes));
    Operand all =
        rig().blank(matrix_type(DType::uint8, {symbol::logit_rows, std::ssize(parts)}, parts[0].columns()),
                    std::ssize(parts) * bucket.logit_rows);
    rig().write(all, bytes);
    return all;
  }

  // Plays each rank in turn, on `sample`'s inputs. Gives the results, which must be the same on all.
  Operand exchange_candidates(const op::Sample::Inputs<Operand>& whole, int32_t vocabulary, int32_t ranks,
                              const StagedLaunch& launch) {
    const auto shard = [&](int32_t rank) {
      const Shard part = shard_of(Axis{}, vocabulary, {"", rank, ranks});
      return std::pair(part.range, columns_of(whole.logits, part.origin, part.width));
    };
    std::vector<Operand> proposals(ranks);
    for (int32_t rank = 0; rank < ranks; ++rank)
      proposals[rank] =
          rig().run(op::ProposeTokens{shard(rank).first}, {shard(rank).second, whole.positions}, launch)[0];
    const Operand proposed = gather(proposals, launch.bucket);
    std::vector<Operand> results;
    std::vector<Operand> tallies;
    for (int32_t rank = 0; rank < ranks; ++rank) {
      const std::vector<Operand> chosen =
          rig().run(op::ChooseTokens{shard(rank).first},
                    {shard(rank).second, whole.positions, whole.slots, proposed}, launch);
      results.push_back(chosen[0]);
      tallies.push_back(chosen[1]);
    }
    const Operand tallied = gather(tallies, launch.bucket);
    const int64_t bytes = launch.bucket.logit_rows * results[0].columns();
    for (const Operand& own : results) {
      rig().run(op::ChooseInNucleus{}, {tallied, whole.slots, own}, launch);
      EXPECT_TRUE(rig().read<std::byte>(own, bytes) == rig().read<std::byte>(results[0], bytes));
    }
    return results[0];
  }

  static void check_logprobs(std::span<const float> logits, const std::vector<int32_t>& ranked,
                             const RowResult& result, int32_t count) {
    const double normaliser = log_sum_exp(logits);
    const auto check_entry = [&](const TokenLogprob& entry) {
      const double logit = logits[entry.token];
      EXPECT_NEAR(entry.logprob, logit - normaliser,
                  roundoff(DType::float32) * (64 + 4 * (std::abs(logit) + std::abs(normaliser))));
    };
    check_entry(result.chosen);
    for (int32_t place = 0; place < std::min<int64_t>(count, std::ssize(logits)); ++place) {
      ASSERT_EQ(result.top[place].token, ranked[place]) << "place " << place;
      check_entry(result.top[place]);
    }
  }
};

TEST_P(SampleKernel, DrawsAsTheReferenceDoes) {
  for (const int32_t vocabulary : {5, 19, 257, 1000, 4099})
    check(noise(4, vocabulary, 3), varied_rows(vocabulary, 8));
}

TEST_P(SampleKernel, DrawsFromLargeVocabularies) {
  for (const int32_t vocabulary : {50257, 128256})
    check(noise(1, vocabulary, 4, -20), varied_rows(vocabulary, 1));
}

// As a real vocabulary's do, since it is in the order of frequency.
TEST_P(SampleKernel, DrawsFromShardsThatDifferInWeight) {
  Matrix logits = noise(2, 2000);
  for (int32_t token = 0; token < logits.columns; ++token) {
    logits[0][token] -= static_cast<float>(token) / 200;
    logits[1][token] += static_cast<float>(token) / 10;
  }
  check(logits, varied_rows(2000, 8));
}

TEST_P(SampleKernel, DrawsFromRowsWhoseMaskEmptiesShards) {
  Matrix logits = noise(2, 9001, 2);
  for (int32_t token = 0; token < logits.columns; ++token) {
    if (token < 8990 || token % 3 == 0) logits[0][token] = masked_logit;
    if (token > 2000 && token != 7000) logits[1][token] = masked_logit;
  }
  check(logits, varied_rows(9001, 2));
}

TEST_P(SampleKernel, DrawsFromFewLongRows) {
  if (GetParam().is_cpu()) GTEST_SKIP() << "only a GPU cuts a row finer the fewer there are";
  const Matrix logits = noise(1, 70001, 2);
  const std::vector<StepRow> rows = varied_rows(70001, 2);
  check(logits, rows);
  for (auto first = rows.begin(); rows.end() - first >= 10; first += 10) check(logits, {first, first + 10});
}

TEST_P(SampleKernel, KeepsTiesAndRanksThemByLowerId) {
  for (const int32_t vocabulary : {7, 3001}) {
    Matrix logits = noise(4, vocabulary, 0.7F);
    for (float& logit : logits.values) logit = std::round(logit);
    // Zeros of both signs, which are equal, lead one row; another is flat.
    for (float& logit : logits[1]) logit = logit > 0 ? 0 : logit;
    logits.paste(Matrix(1, vocabulary, -2.5F), 2, 0);
    check(logits, varied_rows(vocabulary, 8));
  }
}

TEST_P(SampleKernel, TakesExtremeTemperaturesAndLogits) {
  Matrix logits = noise(3, 301, 5);
  logits.paste(noise(1, 301, 1e30F), 1, 0);
  logits.paste(noise(1, 301, 5, -1e4F), 2, 0);
  std::vector<StepRow> rows;
  for (const float temperature : {1e-44F, 1e-38F, 1e-6F, 1.F, 1e30F}) {
    for (const SamplingParams& sampling : {SamplingParams{temperature}, {temperature, 0.9F, 0.1F, 7}}) {
      rows.insert(rows.end(), logits.rows, {.top_logprobs = 2, .sampling = sampling});
    }
  }
  check(logits, rows);
}

TEST_P(SampleKernel, ReportsNonFiniteLogitsInTheirRowAlone) {
  constexpr float infinity = std::numeric_limits<float>::infinity();
  for (const int32_t vocabulary : {5, 9001}) {
    Matrix logits = noise(5, vocabulary);
    logits[0][0] = unwritten;
    logits[1][vocabulary - 1] = unwritten;
    logits[2][vocabulary / 2] = infinity;
    logits[3][vocabulary - 2] = -infinity;
    for (const StepRow& row : {StepRow{.sampling = {.temperature = 0}},
                               {.top_logprobs = 5, .sampling = {.top_p = 0.5F, .top_k = 3}},
                               {.sampling = {.top_k = 100}},
                               {.scored_token = 1, .top_logprobs = 0}}) {
      for (const int32_t ranks : {1, 3}) {
        const std::vector<RowResult> results = sample(logits, std::vector(5, row), ranks);
        for (int32_t index = 0; index < 5; ++index) {
          EXPECT_EQ(results[index].chosen.token == RowResult::non_finite, index < 4)
              << "row " << index << " on " << ranks;
        }
      }
    }
  }
}

TEST_P(SampleKernel, DoesNothingWhileHeldBack) {
  for (const int32_t ranks : {1, 2})
    EXPECT_EQ(sample(noise(1, 100), {StepRow{}}, ranks, true)[0].chosen.token, unwritten_integer);
}

TEST_P(SampleKernel, DrawsFollowTheFilteredDistribution) {
  constexpr int32_t draws = 2000;
  Matrix logits(1, 11);
  logits.values = {0.3F, -1, 1.5F, 0.9F, -0.4F, 2, 0.9F, -1.6F, 0, 1.2F, -0.7F};
  const std::vector<int32_t> ranked = ranked_tokens(logits[0]);
  // Each with the number of tokens that it keeps; the fourth and fifth tie.
  for (const auto& [filter, kept] : {std::pair(SamplingParams{}, 11),
                                     {{.temperature = 2.5F}, 11},
                                     {{.top_k = 4}, 5},
                                     {{.top_p = 0.85F}, 6},
                                     {{.min_p = 0.4F}, 3},
                                     {{.temperature = 2, .top_p = 0.82F, .min_p = 0.1F, .top_k = 8}, 6}}) {
    ASSERT_EQ(kept_tokens(logits[0], ranked, filter, 0), kept);
    std::vector<StepRow> rows(draws, {.sampling = filter});
    // Runs of rows share a seed, and differ only in their positions.
    for (int32_t row = 0; row < draws; ++row) rows[row].sampling.seed = row / 50;
    std::vector<double> weights(logits.columns);
    for (const int32_t token : std::span(ranked).first(kept))
      weights[token] = std::exp(logits.values[token] / filter.temperature);
    EXPECT_TRUE(follow_distribution(sample(logits, rows), weights)) << kept << " kept";
  }
}

TEST(Contenders, TooManyEndWithTheLikeliestToken) {
  // Token i has the logit i, and the least likely token always wins.
  const auto winner = [](float least) {
    return TokenLogit{static_cast<int32_t>(std::ceil(least)), std::ceil(least)};
  };
  std::vector<int32_t> tokens;
  const auto note = [&](int32_t, TokenLogit contender) { tokens.push_back(contender.token); };
  ASSERT_EQ(visit_contenders(0, 500, winner, note), most_contenders);
  EXPECT_EQ(tokens.at(most_contenders - 2), most_contenders - 2);
  EXPECT_EQ(tokens.back(), 500);
}

// Logits are float32 whatever the activations are.
INFER_DIST_TEST_ON(SampleKernel, backend_cases({DType::float32}));

}  // namespace
}  // namespace infer_dist::kernels
