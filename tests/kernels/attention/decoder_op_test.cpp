#include "tests/kernels/attention/attention_rig.h"
#include "tests/kernels/kernel_test.h"

namespace infer_dist::kernels {
namespace {

using Pieces = std::vector<Piece>;

// The head sizes that have tensor-core kernels.
constexpr std::array common_head_sizes{64, 128};

class AttentionKernel : public KernelTest {
 protected:
  static AttentionShape heads(int32_t query_heads, int32_t group, int32_t head_size,
                              int32_t group_offset = 0) {
    return {.query_heads = query_heads,
            .kv_heads = static_cast<int32_t>(ceil_div(query_heads + group_offset, group)),
            .head_size = head_size,
            .group = group,
            .group_offset = group_offset,
            .page_size = 16,
            .kv_dtype = GetParam().kv_dtype};
  }

  // Checks one step, with some padding, in which each piece is a sequence of its own. Gives the most splits.
  int32_t check(AttentionSetup setup, Pieces pieces) {
    for (Piece& piece : pieces) {
      piece.sequence = static_cast<int32_t>(setup.lengths.size());
      setup.lengths.push_back(piece.start + piece.tokens);
    }
    setup.buckets = {bucket_for(pieces, random().between(0, 3))};
    AttentionRig attention(rig(), random(), setup);
    EXPECT_EQ(attention.check(pieces, setup.buckets[0]), "");
    return attention.most_splits();
  }

  static Pieces decoding_at(std::initializer_list<int32_t> lengths) {
    Pieces pieces;
    for (const int32_t length : lengths) pieces.push_back({.start = length - 1});
    return pieces;
  }

  // Decoding, a prefill, a prefill onto a prefix and a few draft tokens.
  static Pieces mixed() {
    return {{.start = 140},
            {.tokens = 45},
            {.start = 0},
            {.start = 59, .tokens = 21},
            {.start = 126, .tokens = 3}};
  }
};

TEST_P(AttentionKernel, CapsScoresAndTakesASlopeForEachHead) {
  for (const int32_t head_size : {96, 256}) {
    const AttentionShape shape = heads(3, 2, head_size, 1);
    Matrix slopes(1, 3);
    slopes.values = {0.5F, 0.004F, 0.06F};
    check({.shape = shape, .soft_cap = 2}, mixed());
    check({.shape = shape, .slopes = slopes}, mixed());
  }
}

TEST_P(AttentionKernel, DecodesAroundPageAndBlockEdges) {
  for (const int32_t head_size : common_head_sizes) {
    check({heads(8, 4, head_size)}, decoding_at({1, 2, 15, 16, 17, 63, 64, 65, 127, 128, 129, 300}));
  }
}

TEST_P(AttentionKernel, DecodesHundredsOfShortSequencesWithAndWithoutAPrefill) {
  Pieces pieces(530);
  for (Piece& piece : pieces) piece.start = random().between(0, 280);
  check({heads(2, 2, 64)}, pieces);
  pieces.push_back({.tokens = 150});
  check({heads(2, 2, 128)}, pieces);
}

TEST_P(AttentionKernel, PrefillsAroundTileEdges) {
  for (const int32_t head_size : common_head_sizes) {
    check({heads(1, 1, head_size)},
          {{.tokens = 2}, {.tokens = 16}, {.tokens = 17}, {.tokens = 128}, {.tokens = 129}, {.tokens = 260}});
    check({heads(4, 4, head_size)},
          {{.start = 64, .tokens = 64}, {.start = 333, .tokens = 33}, {.start = 1, .tokens = 5}});
  }
}

TEST_P(AttentionKernel, MixesPrefillAndDecodeInAnyGroup) {
  for (const int32_t head_size : common_head_sizes) {
    for (const int32_t group : {1, 3, 4, 8}) check({heads(2 * group, group, head_size)}, mixed());
    check({heads(20, 20, head_size)}, mixed());
    check({heads(40, 20, head_size)}, decoding_at({1, 70, 200}));
    check({heads(71, 71, head_size)}, decoding_at({90}));
  }
}

TEST_P(AttentionKernel, FollowsUnevenHeadMaps) {
  for (const int32_t head_size : common_head_sizes) {
    check({heads(5, 3, head_size, 1)}, mixed());
    check({heads(6, 4, head_size, 3)}, mixed());
    check({heads(2, 8, head_size, 5)}, decoding_at({3, 150}));
  }
}

TEST_P(AttentionKernel, TakesOtherHeadSizes) {
  for (const int32_t head_size : {width(2), width(22), 32, 80, 96, 256})
    check({heads(4, 2, head_size)}, mixed());
}

TEST_P(AttentionKernel, TakesOtherPageSizes) {
  for (const int32_t page_size : {GetParam().is_cpu() ? 1 : 32, 64, 256}) {
    for (const int32_t head_size : common_head_sizes) {
      AttentionShape shape = heads(4, 2, head_size);
      shape.page_size = page_size;
      check({shape}, mixed());
    }
  }
}

TEST_P(AttentionKernel, SeesExactlyTheWindow) {
  for (const auto& [window, head_size] : {std::pair(1, 64), {5, 128}, {20, 40}, {64, 64}, {100, 128}}) {
    AttentionShape shape = heads(3, 3, head_size);
    shape.window = window;
    Pieces pieces = decoding_at({std::max(1, window - 1), window, window + 1, window + 63, window + 64, 400});
    pieces.insert(
        pieces.end(),
        {{.tokens = window + 70}, {.start = 250, .tokens = 50}, {.start = window + 61, .tokens = 5}});
    // Flat scores give the key at the window's edge as much weight as any.
    check({.shape = shape, .score_deviation = 0.5F}, pieces);
  }
}

TEST_P(AttentionKernel, SplitsALongSequenceManyWays) {
  for (const int32_t head_size : {64, 128, 24}) {
    EXPECT_GE(check({heads(8, 8, head_size)}, decoding_at({4000})), 6);
    EXPECT_GE(check({heads(4, 4, head_size)}, {{.start = 5}, {.start = 1500, .tokens = 4}, {.start = 700}}),
              3);
  }
}

// The values' mean is far from zero, so sums that dropped their low bits would drift.
TEST_P(AttentionKernel, KeepsItsPrecisionOverALongContext) {
  check({.shape = heads(4, 4, 128), .score_deviation = 0.1F, .value_mean = 3},
        {{.start = 40000}, {.start = 20000, .tokens = 5}});
}

TEST_P(AttentionKernel, FollowsTrueLengthsWhenThePlanOverestimates) {
  for (const int32_t head_size : {64, 128, 24}) {
    for (const int32_t window : {0, 150}) {
      AttentionShape shape = heads(4, 4, head_size);
      shape.window = window;
      // All splits but one lie past the end, or before the window.
      EXPECT_GT(check({shape}, {{.start = 2, .overestimate = 900}}), 1);
      check({shape}, {{.start = 63, .overestimate = 1},
                      {.start = 400, .overestimate = 100},
                      {.start = 126, .tokens = 4, .overestimate = 3},
                      {.start = 200, .tokens = 40, .overestimate = 70}});
    }
  }
}

TEST_P(AttentionKernel, StaysRightWithExtremeScores) {
  const Pieces pieces{{.start = 900}, {.start = 70, .tokens = 40}, {.start = 3, .overestimate = 300}};
  for (const int32_t head_size : {64, 128, 24}) {
    check({.shape = heads(2, 2, head_size), .score_offset = 300}, pieces);
    check({.shape = heads(2, 2, head_size), .score_offset = -300}, pieces);
    check({.shape = heads(2, 2, head_size), .score_deviation = 80}, pieces);
  }
}

TEST_P(AttentionKernel, ReadsTheHighestPagesOfAHugeCache) {
  check({.shape = heads(4, 2, 128), .beyond_32_bits = true}, mixed());
}

TEST_P(AttentionKernel, ReadsTheHighestPagesOfAHugeCacheWithARareHeadSize) {
  check({.shape = heads(4, 2, 40), .beyond_32_bits = true}, mixed());
}

TEST_P(AttentionKernel, ReplaysASmallStepAfterALargeOne) {
  const Pieces large{{0, 0, 90}, {1, 800}, {2, 30, 50}, {3, 500}};
  const Pieces decoding{{0, 90}, {1, 801}, {2, 80}, {3, 501}};
  const Bucket any = bucket_for(large, 0);
  const Bucket decode = bucket_for(decoding, 0);
  for (const int32_t head_size : common_head_sizes) {
    AttentionRig attention(rig(), random(), {heads(6, 3, head_size), {91, 802, 81, 502}, {any, decode}});
    EXPECT_EQ(attention.check(large, any), "");
    EXPECT_EQ(attention.check({{2, 4}}, any), "");
    EXPECT_EQ(attention.check({{3, 0, 20}}, any), "");
    EXPECT_EQ(attention.check(decoding, decode), "");
    EXPECT_EQ(attention.check({{1, 0}}, decode), "");
  }
}

// Both lie within rounding of the reference, and so of each other.
TEST_P(AttentionKernel, SplitEqualsUnsplit) {
  const Pieces alone{{0, 999}};
  const Pieces in_prefill{{0, 960, 40}};
  const Bucket bucket = bucket_for(in_prefill, 0);
  AttentionRig attention(rig(), random(), {heads(4, 4, 64), {1000}, {bucket}});
  EXPECT_EQ(attention.check(alone, bucket), "");
  EXPECT_GT(attention.most_splits(), 1);
  EXPECT_EQ(attention.errors(attention.run(in_prefill, bucket).rows_in({39, 40}), alone), "");
  EXPECT_EQ(attention.most_splits(), 1);
}

TEST_P(AttentionKernel, FixedOrderGivesTheSameBitsHoweverAPromptIsCut) {
  rig({.fixed_order = true});
  const Bucket any{256, 4, 1};
  const Bucket decode{4, 4, 1, true};
  for (const auto& [head_size, window] : {std::pair(64, 0), {128, 0}, {128, 70}, {24, 70}}) {
    SCOPED_TRACE(fmt::format("heads of {}, window {}", head_size, window));
    AttentionShape shape = heads(3, 3, head_size);
    shape.window = window;
    AttentionRig attention(rig(), random(), {shape, {210, 600}, {any, decode}});
    const Matrix whole = attention.run({{0, 0, 210}}, any);
    ASSERT_EQ(attention.errors(whole, {{0, 0, 210}}), "");

    for (const Range chunk : {Range{0, 7}, {7, 130}, {130, 210}}) {
      const Piece piece{0, static_cast<int32_t>(chunk.begin), static_cast<int32_t>(chunk.size())};
      const Matrix batched = attention.run({{1, 500, 9}, piece}, any);
      EXPECT_EQ(differences(batched.rows_in({9, 9 + chunk.size()}), whole.rows_in(chunk)), "")
          << "from " << chunk.begin;
    }
    for (const int32_t position : {0, 63, 64, 133, 209}) {
      const Matrix decoded = attention.run({{0, position, 1, position % 2 * 100}, {1, 599}}, decode);
      EXPECT_EQ(differences(decoded.rows_in({0, 1}), whole.rows_in({position, position + 1})), "")
          << "at " << position;
    }
  }
}

TEST_P(AttentionKernel, MatchesTheReferenceOnRandomSteps) {
  for (int turn = 0; turn < 12; ++turn) {
    const int32_t group = random().between(1, 8);
    const int32_t query_heads = random().between(1, 9);
    AttentionShape shape =
        heads(query_heads, group, common_head_sizes[turn % 2], random().between(0, group - 1));
    shape.page_size <<= random().between(0, 2);
    shape.window = turn % 3 == 0 ? random().between(1, 200) : 0;
    Pieces pieces(random().between(1, 6));
    for (Piece& piece : pieces) {
      piece.start = random().between(0, 300);
      piece.tokens = random().between(0, 1) == 0 ? 1 : random().between(2, 40);
      piece.overestimate = std::max(0, random().between(-70, 70));
    }
    check({shape}, pieces);
  }
}

std::vector<BackendCase> attention_cases() {
  std::vector<BackendCase> cases = backend_cases();
  cases.push_back({.name = "Cuda_bfloat16_float8", .dtype = DType::bfloat16, .kv_dtype = DType::float8_e4m3});
  cases.push_back({.name = "Cuda_float16_float8", .dtype = DType::float16, .kv_dtype = DType::float8_e4m3});
  cases.push_back({.name = "Cuda_mma_sync_float8",
                   .dtype = DType::bfloat16,
                   .kv_dtype = DType::float8_e4m3,
                   .attention = AttentionBackend::mma_sync});
  return cases;
}

INFER_DIST_TEST_ON(AttentionKernel, attention_cases());

}  // namespace
}  // namespace infer_dist::kernels
