// The cuDNN backend against the naive attention. Each new kernel costs cuDNN about a second of compiling.

#include "core/base/error.h"
#include "tests/kernels/attention/harness/harness.h"
#include "tests/support/backends.h"
#include "tests/support/errors.h"

namespace infer_dist::kernels {
namespace {

class CudnnCases : public PlaceTest {
 protected:
  void SetUp() override {
    PlaceTest::SetUp();
    if (IsSkipped()) return;
    try {
      bench().attention(plain_case({}).spec, {});
    } catch (const InputError& absence) {
      GTEST_SKIP() << absence.what();
    }
  }

  // Unlike try_case, this checks the cache before the run, since cuDNN's backend clears NaN in unused slots.
  void check(const AttentionCase& problem) {
    SCOPED_TRACE(describe(problem));
    Scene scene(problem, bench().backend());
    Attention attention = bench().attention(problem.spec, problem.options);
    attention.plan(scene.batch(), bench().stream());
    if (problem.append.form != AppendForm::none) {
      attention.append(scene.append_tensors(), bench().stream());
      bench().wait();
      ASSERT_EQ(append_errors(scene), "");
    }
    attention.run(scene.tensors(), bench().stream());
    bench().wait();
    EXPECT_STREQ(attention.kernel_name(scene.tensors()), "cudnn");
    EXPECT_EQ(result_errors(scene, problem.sequences.size(), "cudnn"), "");
  }

  // cuDNN runs single queries in a different kernel, so check the case that way too.
  void check_prefill_and_decode(AttentionCase problem) {
    check(problem);
    for (SequenceCase& sequence : problem.sequences) sequence.queries = std::min(sequence.queries, 1);
    check(problem);
  }

  void check_draws(uint64_t first) {
    for (uint64_t seed = first; seed < first + 16; seed += 2) {
      AttentionCase problem = draw_case(seed, true);
      problem.options = {};
      problem.alibi = false;
      for (SequenceCase& sequence : problem.sequences)
        sequence.first_key *= std::max(problem.spec.page_size, 1);
      check_prefill_and_decode(problem);
    }
  }

  // Lengths that end in mid-page, a prompt of several tiles, empty sequences and rows that see no key.
  static AttentionCase mixed_case(int32_t head_size = 64, int32_t value_size = 0) {
    return plain_case({{1, 3001}, {300, 300}, {0, 50}, {4, 129}, {1, 1}, {130, 700}, {5, 0}, {150, 20}},
                      head_size, value_size);
  }
};

TEST_P(CudnnCases, DrawnOnes) { check_draws(0); }
TEST_P(CudnnCases, MoreDrawnOnes) { check_draws(16); }

TEST_P(CudnnCases, EveryTunedHeadSizeInBothTypes) {
  for (const auto& [head_size, value_size] : {std::pair{64, 64}, {128, 128}, {192, 128}, {256, 256}}) {
    AttentionCase problem = mixed_case(head_size, value_size);
    if (head_size % 128 != 0) problem.spec.query_dtype = problem.spec.kv_dtype = DType::float16;
    check_prefill_and_decode(problem);
  }
}

TEST_P(CudnnCases, ContiguousCachesAndEqualLengths) {
  AttentionCase problem = mixed_case();
  problem.spec.page_size = 0;
  problem.packed_keys = true;
  problem.packing = QueryPacking::padded;
  problem.sequences[1].first_key = 3;
  check_prefill_and_decode(problem);

  problem.sequences.assign(3, {200, 333});
  problem.packed_keys = false;
  problem.packing = QueryPacking::entries;
  problem.q_arrangement.order = problem.k_arrangement.order = problem.out_arrangement.order = {0, 2, 1, 3};
  check_prefill_and_decode(problem);
}

TEST_P(CudnnCases, MasksFromEitherCorner) {
  AttentionCase problem = mixed_case();
  problem.sharpness = 0.5;  // so that every key counts
  for (const AttentionMask& mask : {AttentionMask{},
                                    {.right = 0, .top_left = true},
                                    {.left = 5, .right = 2, .top_left = true},
                                    {.left = 70, .right = 9}}) {
    problem.spec.mask = mask;
    check_prefill_and_decode(problem);
  }
}

TEST_P(CudnnCases, WindowsAtTheirOwnLength) {
  for (const auto& [window, page_size] : {std::pair{1, 16}, {64, 16}, {100, 0}}) {
    AttentionCase problem = plain_case({{3, 3 * window + 2}, {300, 1000}});
    for (const int32_t keys : {window - 1, window, window + 1}) problem.sequences.push_back({keys, keys});
    problem.spec.page_size = page_size;
    problem.spec.mask.left = window - 1;
    problem.sharpness = 0.5;
    check_prefill_and_decode(problem);
  }
}

TEST_P(CudnnCases, LengthsAndPagesOnTheDeviceAfterAnAppend) {
  AttentionCase problem = plain_case({{1, 5, 3000}, {1, 3000, 1}, {140, 300, 3000, 32}, {1, 640, 70}});
  problem.device_lengths = true;
  problem.page_form = PageForm::device_table;
  problem.append = {.form = AppendForm::frequencies, .pairs = 32};
  problem.lse = false;
  check_prefill_and_decode(problem);
}

TEST_P(CudnnCases, ASoftCapAndExtremeScores) {
  AttentionCase problem = mixed_case();
  for (const float shift : {400.F, -400.F}) {
    problem.shift = shift;
    check_prefill_and_decode(problem);
  }
  problem.shift = 0;
  problem.soft_cap = 2;
  check_prefill_and_decode(problem);
}

TEST_P(CudnnCases, AShardThatBeginsAndEndsInMidGroup) {
  AttentionCase problem = mixed_case();
  problem.spec.kv_heads = 4;
  problem.spec.group = 3;
  problem.spec.group_offset = 2;
  problem.spec.query_heads = 9;
  check_prefill_and_decode(problem);
}

TEST_P(CudnnCases, MoreSequencesThanOneLaunchTakes) {
  AttentionCase problem = plain_case({{300, 400}});
  for (int32_t index = 0; index < 1100; ++index) problem.sequences.push_back({1 + index % 2, 2 + index % 40});
  check_prefill_and_decode(problem);
}

TEST_P(CudnnCases, ACacheOfMoreThanTwoBillionElements) {
  for (const int32_t page_size : {16, 0}) {
    AttentionCase problem = plain_case({{1, 256}, {40, 200}});
    problem.spec.page_size = page_size;
    problem.skipped_pages =
        (int64_t{1} << 31) / (problem.spec.kv_heads * 64 * (page_size > 0 ? page_size : 256));
    check_prefill_and_decode(problem);
  }
}

TEST_P(CudnnCases, APlanThatIsBuiltInACaptureReplaysOtherSteps) {
  for (const int32_t queries : {150, 1}) {
    AttentionCase problem = plain_case({{1, 2500}, {queries, 400}, {1, 900}});
    for (int32_t index = 0; index < 40; ++index) problem.sequences.push_back({1, 30 + index});
    Scene scene(problem, bench().backend());
    Attention attention = bench().attention(problem.spec, {});
    attention.plan(scene.batch(), bench().stream());
    const auto replay = bench().backend().capture([&] { attention.run(scene.tensors(), bench().stream()); });
    for (const size_t count : {problem.sequences.size(), size_t{1}, size_t{0}, size_t{3}}) {
      scene.blank_results();
      attention.plan(scene.placement.batch(count), bench().stream());
      replay();
      bench().wait();
      EXPECT_EQ(result_errors(scene, count, "cudnn"), "") << count << " sequences of up to " << queries;
    }
  }
}

TEST_P(CudnnCases, AnEmptyCacheAndAnEmptyBatch) {
  AttentionCase problem = plain_case({{3, 0}, {1, 0}});
  for (const int32_t page_size : {16, 0}) {
    problem.spec.page_size = page_size;
    check(problem);
  }
  check(plain_case({}));
}

// Another sequence may share the page, and have valid keys in those slots.
TEST_P(CudnnCases, FiniteValuesPastASequencesEndStay) {
  AttentionCase problem = plain_case({{20, 30}});
  Scene scene(problem, bench().backend());
  Attention attention = bench().attention(problem.spec, {});
  for (const int32_t keys : {21, 30}) {
    scene.placement.sequences[0].keys = keys;
    attention.plan(scene.batch(), bench().stream());
    attention.run(scene.tensors(), bench().stream());
  }
  bench().wait();
  EXPECT_EQ(result_errors(scene, 1, "cudnn"), "");
}

// One refusal from each stage at which it can happen. cudnn_host_test.cpp has the rest.
TEST_P(CudnnCases, WhatIsMissingIsNamed) {
  AttentionCase problem = plain_case({{3, 30}});
  EXPECT_THAT([&] { bench().attention(problem.spec, {.fixed_order = true}); },
              throws_naming<InputError>("cudnn", "fixed_order"));
  problem.alibi = true;
  EXPECT_THAT(try_case(bench(), problem).errors,
              testing::StartsWith("the cudnn attention backend has no alibi"));
  problem.sequences[0].first_key = 5;
  EXPECT_THAT(try_case(bench(), problem).errors, testing::HasSubstr("first_key in the middle of a page"));
}

INFER_DIST_TEST_ON(CudnnCases,
                   (std::vector<Place>{{"Cuda_cudnn", AttentionDevice::gpu(), AttentionBackend::cudnn}}));

}  // namespace
}  // namespace infer_dist::kernels
