#include <algorithm>
#include <cmath>

#include "tests/kernels/kernel_test.h"

namespace infer_dist {
namespace {

class RotaryKernel : public KernelTest {
 protected:
  static constexpr int32_t tokens = 40;
  static constexpr int32_t padding = 7;  // the last tokens
  static constexpr int32_t pages = 4;

  static Matrix frequencies(int32_t head_size) {
    Matrix result(1, head_size / 2);
    for (int32_t i = 0; i < result.columns; ++i) result.values[i] = std::pow(50000.F, -2.F * i / head_size);
    return result;
  }

  // Far enough out for a careless sine to show.
  std::vector<int32_t> positions() {
    std::vector<int32_t> result{0, 1, 131071};
    while (result.size() < tokens) result.push_back(random().between(0, 1 << random().between(4, 17)));
    return result;
  }

  // Checks append_kv, or rotary_append when `fused`. The cache must be untouched but for the true tokens.
  void check_append(const AttentionShape& shape, bool fused, bool beyond_32_bits) {
    SCOPED_TRACE(fmt::format("heads of {}, pages of {}, fused {}", shape.head_size, shape.page_size, fused));
    const CachePair caches = rig().caches(shape, pages, beyond_32_bits);
    const std::vector<int32_t> places = random().permutation(pages * shape.page_size);
    std::vector<int32_t> cache_rows(tokens, -1);
    for (int32_t i = 0; i < tokens - padding; ++i)
      cache_rows[i] = caches.first_page * shape.page_size + places[i];

    const Matrix q = noise(tokens, shape.query_heads * shape.head_size);
    Matrix k =
        noise(tokens, shape.kv_heads * shape.head_size, shape.float8_cache ? 200 : 1);  // some saturate
    Matrix v = noise(tokens, k.columns);
    const std::vector<int32_t> at = positions();
    const Matrix turns = frequencies(shape.head_size);
    const op::AppendKv append{shape.head_size, shape.page_size};
    std::vector inputs{rig().view(k), rig().view(v), rig().integers(cache_rows, per_token), caches.k,
                       caches.v};
    if (fused) {
      inputs.insert(inputs.begin(),
                    {rig().view(q), rig().integers(at, per_token), rig().constant(turns, DType::float32)});
    }
    const Operand first = rig().run(fused ? Op(op::RotaryAppend{append}) : Op(append), inputs, tokens)[0];

    const Range real{0, tokens - padding};
    if (!fused) k.round_to(caches.k.dtype);
    v.round_to(caches.k.dtype);
    const Matrix keys = take_tokens(shape, caches.used(caches.k), places);
    EXPECT_EQ(differences(take_tokens(shape, caches.used(caches.v), places), v.rows_in(real)), "");
    if (fused) {
      EXPECT_EQ(errors(first, reference_rotary(q.rows_in(real), at, turns)), "");
      Estimates expected = reference_rotary(k.rows_in(real), at, turns);
      for (Estimate& key :
           std::span(expected.entries).first(shape.float8_cache ? expected.entries.size() : 0)) {
        key.value = std::clamp(key.value, -448., 448.);
        key.slack += std::abs(key.value) / 16 + 0x1p-10;
      }
      EXPECT_EQ(differences(keys, expected, dtype()), "");
    } else {
      EXPECT_EQ(differences(keys, k.rows_in(real)), "");
    }
  }

 private:
  // The rows of the true tokens. Nothing else may have been written.
  Matrix take_tokens(const AttentionShape& shape, const Operand& used_pages,
                     const std::vector<int32_t>& places) {
    Matrix cache = rig().read(used_pages, pages);
    Matrix taken(tokens - padding, shape.kv_heads * shape.head_size);
    for (int32_t token = 0; token < taken.rows; ++token) {
      for (int32_t head = 0; head < shape.kv_heads; ++head) {
        const int32_t page = places[token] / shape.page_size;
        const int32_t column = (head * shape.page_size + places[token] % shape.page_size) * shape.head_size;
        taken.paste(cache.part({page, page + 1}, {column, column + shape.head_size}), token,
                    head * shape.head_size);
        cache.paste(Matrix(1, shape.head_size, unwritten), page, column);
      }
    }
    EXPECT_EQ(differences(cache, Matrix(pages, cache.columns, unwritten)), "");
    return taken;
  }
};

TEST_P(RotaryKernel, MatchesTheReference) {
  for (const int32_t head_size : {width(2), width(22), 64, 128, 256}) {
    const Matrix x = noise(tokens, 3 * head_size);
    const std::vector<int32_t> at = positions();
    const Matrix turns = frequencies(head_size);
    const std::vector inputs{rig().view(x), rig().integers(at, per_token),
                             rig().constant(turns, DType::float32)};
    EXPECT_EQ(errors(rig().run(op::Rotary{head_size}, inputs, tokens)[0], reference_rotary(x, at, turns)), "")
        << "heads of " << head_size;
  }
}

TEST_P(RotaryKernel, TheTableHasEachSequencesOwnFrequencies) {
  HostStep step;
  std::vector<bool> is_long;
  for (const int32_t count : {1, 9, 1, 1, 5, 15, 1}) {
    const bool long_context = step.sequences.size() % 3 != 1;
    step.sequences.push_back({.first_token = static_cast<int32_t>(is_long.size()),
                              .token_count = count,
                              .long_context = long_context ? 1 : 0});
    is_long.insert(is_long.end(), count, long_context);
  }
  step.token_ids.resize(is_long.size());
  ASSERT_EQ(is_long.size(), tokens - padding);
  const Bucket bucket{tokens, 16, 1};
  const std::vector<int32_t> at = positions();
  const std::vector<Matrix> sets = {frequencies(96), random().matrix(1, 48, DType::float32, 0.01F)};

  std::vector inputs{rig().integers(at, per_token)};
  for (const Matrix& last_set : sets) {
    inputs.push_back(rig().constant(last_set, DType::float32));
    const BoundOp table = rig().bind(op::RotaryTable{1.25F}, inputs, {bucket});
    rig().run(table, rig().stage(step, bucket));
    Estimates expected{96};
    for (size_t token = 0; token < is_long.size(); ++token) {
      for (const float frequency : (is_long[token] ? last_set : sets[0]).values) {
        const double angle = static_cast<float>(at[token]) * frequency;
        for (const double turn : {std::cos(angle), std::sin(angle)})
          expected.entries.push_back({1.25 * turn, 2e-6});
      }
    }
    EXPECT_EQ(errors(table.outputs[0], expected), "") << inputs.size() - 1 << " sets";
  }
}

TEST_P(RotaryKernel, TheTableTurnsTheStartOfEachHeadAndLeavesTheRest) {
  for (const auto& [head_size, turning] :
       {std::pair(width(5), width(2)), {32, 24}, {96, 96}, {128, 96}, {256, 8}}) {
    SCOPED_TRACE(fmt::format("{} of {} elements", turning, head_size));
    constexpr int32_t heads = 9;
    const Matrix x = noise(tokens, heads * head_size);
    const std::vector<int32_t> at = positions();
    const Matrix turns = frequencies(turning);
    const Operand table = rig().run(
        op::RotaryTable{}, {rig().integers(at, per_token), rig().constant(turns, DType::float32)}, tokens)[0];
    const Matrix actual =
        rig().read(rig().run(op::RotateByTable{head_size}, {rig().view(x), table}, tokens)[0], tokens);
    for (int64_t head = 0; head < x.columns; head += head_size) {
      const Range all{0, tokens};
      const Range start{head, head + turning};
      const Range rest{start.end, head + head_size};
      EXPECT_EQ(
          differences(actual.part(all, start), reference_rotary(x.part(all, start), at, turns), dtype()), "");
      EXPECT_EQ(differences(actual.part(all, rest), x.part(all, rest)), "");
    }
  }
}

TEST_P(RotaryKernel, AppendsTrueTokensAndNoPadding) {
  for (const bool fused : {false, true}) {
    check_append({.query_heads = 9, .kv_heads = 3, .head_size = 64, .page_size = 16}, fused, false);
    check_append({.query_heads = 4, .kv_heads = 1, .head_size = 128, .page_size = 64}, fused, false);
    check_append({.query_heads = 2, .kv_heads = 2, .head_size = width(6), .page_size = 32}, fused, false);
    check_append({.query_heads = 2, .kv_heads = 2, .head_size = 200, .page_size = 16}, fused, false);
  }
}

TEST_P(RotaryKernel, RoundsIntoAFloat8Cache) {
  check_append(
      {.query_heads = 3, .kv_heads = 3, .head_size = width(22), .page_size = 16, .float8_cache = true}, false,
      false);
  check_append({.query_heads = 9, .kv_heads = 9, .head_size = 256, .page_size = 16, .float8_cache = true},
               false, true);
  check_append({.query_heads = 4, .kv_heads = 2, .head_size = 192, .page_size = 16, .float8_cache = true},
               true, true);
}

TEST_P(RotaryKernel, AppendsToTheHighestPagesOfAHugeCache) {
  check_append({.query_heads = 4, .kv_heads = 2, .head_size = 128, .page_size = 16}, false, true);
}

TEST_P(RotaryKernel, RotatesIntoTheHighestPagesOfAHugeCache) {
  check_append({.query_heads = 4, .kv_heads = 2, .head_size = 128, .page_size = 16}, true, true);
}

INFER_DIST_TEST_ON(RotaryKernel, backend_cases());

}  // namespace
}  // namespace infer_dist
