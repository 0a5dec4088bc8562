#include <algorithm>
#include <cmath>
#include <numeric>

#include "tests/kernels/kernel_test.h"

namespace infer_dist::kernels {
namespace {

class RopeKernel : public KernelTest {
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

  // Checks append_kv, with RoPE if `fused`. The cache must be untouched but for the true tokens.
  void check_append(const AttentionShape& shape, bool fused, bool beyond_32_bits) {
    SCOPED_TRACE(fmt::format("heads of {}, pages of {}, fused {}", shape.head_size, shape.page_size, fused));
    const CachePair caches = rig().caches(shape, pages, beyond_32_bits);
    const std::vector<int32_t> places = random().permutation(pages * shape.page_size);
    std::vector<int32_t> cache_rows(tokens, -1);
    for (int32_t i = 0; i < tokens - padding; ++i)
      cache_rows[i] = caches.first_page * shape.page_size + places[i];

    const Matrix q = noise(tokens, shape.query_heads * shape.head_size);
    Matrix k = noise(tokens, shape.kv_heads * shape.head_size, shape.kv_dtype ? 200 : 1);  // some saturate
    Matrix v = noise(tokens, k.columns);
    const std::vector<int32_t> at = positions();
    const Matrix turns = frequencies(shape.head_size);
    const op::AppendKv append{shape.head_size, shape.page_size};
    op::AppendKv::Inputs<Operand> inputs{rig().view(k), rig().view(v), rig().integers(cache_rows, per_token),
                                         caches.k, caches.v};
    if (fused) {
      inputs.q = rig().view(q);
      inputs.positions = rig().integers(at, per_token);
      inputs.frequencies = rig().constant(turns, DType::float32);
    }
    const Operand rotated_q = rig().run(append, inputs, tokens)[2];

    const Range real{0, tokens - padding};
    if (!fused) k.round_to(caches.k.dtype);
    v.round_to(caches.k.dtype);
    const Matrix keys = take_tokens(shape, caches.used(caches.k), places);
    EXPECT_EQ(differences(take_tokens(shape, caches.used(caches.v), places), v.rows_in(real)), "");
    if (fused) {
      EXPECT_EQ(errors(rotated_q, reference_rotary(q.rows_in(real), at, turns)), "");
      Estimates expected = reference_rotary(k.rows_in(real), at, turns);
      for (Estimate& key : std::span(expected.entries).first(shape.kv_dtype ? expected.entries.size() : 0)) {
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

TEST_P(RopeKernel, MatchesTheReference) {
  for (const int32_t head_size : {width(2), width(22), 64, 128, 256}) {
    const Matrix x = noise(tokens, 3 * head_size);
    const std::vector<int32_t> at = positions();
    const Matrix turns = frequencies(head_size);
    const op::Rope::Inputs<Operand> inputs{rig().view(x), rig().integers(at, per_token),
                                           rig().constant(turns, DType::float32)};
    EXPECT_EQ(errors(rig().run(op::Rope{head_size}, inputs, tokens)[0], reference_rotary(x, at, turns)), "")
        << "heads of " << head_size;
  }
}

TEST_P(RopeKernel, TakesEachTokensOwnFrequenciesAndScalesByTheMagnitude) {
  constexpr int32_t pairs = 48;
  std::vector<int32_t> is_long(tokens);
  for (int32_t& flag : is_long) flag = random().between(0, 1);
  const std::vector<int32_t> at = positions();
  const std::vector<Matrix> sets = {frequencies(2 * pairs), random().matrix(1, pairs, DType::float32, 0.01F)};
  // Rotating (1, 0) gives the cosine and the sine.
  Matrix x(tokens, 2 * pairs);
  x.paste(Matrix(tokens, pairs, 1), 0, 0);

  op::Rope::Inputs<Operand> inputs{rig().view(x), rig().integers(at, per_token),
                                   rig().constant(sets[0], DType::float32)};
  for (const bool has_long_set : {false, true}) {
    if (has_long_set) {
      inputs.long_frequencies = rig().constant(sets[1], DType::float32);
      inputs.long_context = rig().integers(is_long, per_token);
    }
    Estimates expected{x.columns};
    for (int32_t token = 0; token < tokens; ++token) {
      for (int32_t column = 0; column < x.columns; ++column) {
        const double angle =
            static_cast<float>(at[token]) * sets[has_long_set ? is_long[token] : 0].values[column % pairs];
        expected.entries.push_back({1.25 * (column < pairs ? std::cos(angle) : std::sin(angle)), 2e-6});
      }
    }
    EXPECT_EQ(errors(rig().run(op::Rope{2 * pairs, 1.25F}, inputs, tokens)[0], expected), "") << has_long_set;
  }
}

TEST_P(RopeKernel, RotatesTheStartOfEachHeadAndLeavesTheRest) {
  for (const auto& [head_size, rotated] :
       {std::pair(width(5), width(2)), {32, 24}, {96, 96}, {128, 96}, {256, 8}}) {
    SCOPED_TRACE(fmt::format("{} of {} elements", rotated, head_size));
    constexpr int32_t heads = 9;
    const Matrix x = noise(tokens, heads * head_size);
    const std::vector<int32_t> at = positions();
    const Matrix turns = frequencies(rotated);
    const op::Rope::Inputs<Operand> inputs{rig().view(x), rig().integers(at, per_token),
                                           rig().constant(turns, DType::float32)};
    const Matrix actual = rig().read(rig().run(op::Rope{head_size}, inputs, tokens)[0], tokens);
    for (int64_t head = 0; head < x.columns; head += head_size) {
      const Range all{0, tokens};
      const Range start{head, head + rotated};
      const Range rest{start.end, head + head_size};
      EXPECT_EQ(
          differences(actual.part(all, start), reference_rotary(x.part(all, start), at, turns), dtype()), "");
      EXPECT_EQ(differences(actual.part(all, rest), x.part(all, rest)), "");
    }

    // The KV append gives the same bits. With pages of one token, a cache's rows are laid out as x's.
    const CachePair caches =
        rig().caches({.kv_heads = heads, .head_size = head_size, .page_size = 1}, tokens, false);
    std::vector<int32_t> rows(tokens);
    std::iota(rows.begin(), rows.end(), 0);
    const std::vector<Operand> fused =
        rig().run(op::AppendKv{head_size, 1},
                  {inputs.x, inputs.x, rig().integers(rows, per_token), caches.k, caches.v, inputs.x,
                   inputs.positions, inputs.frequencies},
                  tokens);
    EXPECT_EQ(errors(fused[0], actual), "");
    EXPECT_EQ(errors(fused[1], x), "");
    EXPECT_EQ(errors(fused[2], actual), "");
  }
}

TEST_P(RopeKernel, AppendsTrueTokensAndNoPadding) {
  for (const bool fused : {false, true}) {
    check_append({.query_heads = 9, .kv_heads = 3, .head_size = 64, .page_size = 16}, fused, false);
    check_append({.query_heads = 4, .kv_heads = 1, .head_size = 128, .page_size = 64}, fused, false);
    check_append({.query_heads = 2, .kv_heads = 2, .head_size = width(6), .page_size = 32}, fused, false);
    check_append({.query_heads = 2, .kv_heads = 2, .head_size = 200, .page_size = 16}, fused, false);
  }
}

TEST_P(RopeKernel, RoundsIntoAFloat8Cache) {
  check_append({.query_heads = 3,
                .kv_heads = 3,
                .head_size = width(22),
                .page_size = 16,
                .kv_dtype = DType::float8_e4m3},
               false, false);
  check_append(
      {.query_heads = 9, .kv_heads = 9, .head_size = 256, .page_size = 16, .kv_dtype = DType::float8_e4m3},
      false, true);
  check_append(
      {.query_heads = 4, .kv_heads = 2, .head_size = 192, .page_size = 16, .kv_dtype = DType::float8_e4m3},
      true, true);
}

TEST_P(RopeKernel, AppendsToTheHighestPagesOfAHugeCache) {
  check_append({.query_heads = 4, .kv_heads = 2, .head_size = 128, .page_size = 16}, false, true);
}

TEST_P(RopeKernel, RotatesIntoTheHighestPagesOfAHugeCache) {
  check_append({.query_heads = 4, .kv_heads = 2, .head_size = 128, .page_size = 16}, true, true);
}

INFER_DIST_TEST_ON(RopeKernel, backend_cases());

}  // namespace
}  // namespace infer_dist::kernels
