// Compares the library with the naive attention, on random cases and on those where kernels often go wrong.

#include <cstdlib>
#include <map>

#include "tests/kernels/attention/harness/harness.h"
#include "tests/support/backends.h"

namespace infer_dist::kernels {
namespace {

constexpr std::pair<int32_t, int32_t> tuned_sizes[] = {{64, 64}, {128, 128}, {192, 128}, {256, 256}};

class AttentionCases : public PlaceTest {
 protected:
  void check(const AttentionCase& problem) {
    const Outcome outcome = try_case(bench(), problem);
    ++reached_[outcome.kernel];
    if (outcome.errors.empty()) return;
    ADD_FAILURE() << outcome.errors;
    ++failures_;
    bench().wait();  // throws, and so ends the test, after a sticky CUDA error
  }

  // Checks the case as given, on the tensor-core kernels, and in float32, on the general kernel.
  void check_both_kernels(AttentionCase problem) {
    check(problem);
    problem.spec.query_dtype = problem.spec.kv_dtype = DType::float32;
    check(problem);
  }

  // Picks a size that fills a GPU, or a smaller one that fills the CPU's few workers.
  static int32_t sized(int32_t for_gpu, int32_t for_cpu) { return on_gpu() ? for_gpu : for_cpu; }

  int failures() const { return failures_; }
  int reached(const std::string& kernel) { return reached_[kernel]; }

 private:
  int failures_ = 0;
  std::map<std::string, int> reached_;
};

int64_t from_environment(const char* name, int64_t otherwise) {
  const char* text = std::getenv(name);
  return text == nullptr ? otherwise : std::stoll(text);
}

// INFER_DIST_DRAWS sets the number of cases, and INFER_DIST_FIRST_DRAW the first seed.
TEST_P(AttentionCases, DrawnOnesMatchTheNaiveAttention) {
  const bool forced = GetParam().backend == AttentionBackend::mma_sync;
  const int64_t first = from_environment("INFER_DIST_FIRST_DRAW", forced ? 1000 : 0);
  const int64_t draws = from_environment("INFER_DIST_DRAWS", forced ? 120 : sized(300, 100));
  for (int64_t seed = first; seed < first + draws && failures() < 8; ++seed) check(draw_case(seed, on_gpu()));
  if (HasFailure() || draws < 20) return;
  if (!on_gpu()) {
    EXPECT_EQ(reached("cpu"), draws);
    return;
  }
  EXPECT_GE(reached("general"), draws / 4);
  // A GPU's native kernel is one of these two.
  EXPECT_GE(std::max(reached("mma_sync"), forced ? 0 : reached("hopper")), draws / 3);
}

TEST_P(AttentionCases, EveryTunedHeadSizeInAMixedBatch) {
  for (const auto& [head_size, value_size] : tuned_sizes) {
    for (const DType dtype : {DType::bfloat16, DType::float16}) {
      AttentionCase problem = plain_case({{1, sized(3000, 300)},
                                          {sized(300, 30), sized(300, 30)},
                                          {4, 129},
                                          {1, 1},
                                          {sized(130, 13), sized(700, 90)}},
                                         head_size, value_size);
      problem.spec.query_dtype = problem.spec.kv_dtype = dtype;
      check(problem);
    }
  }
  EXPECT_EQ(reached("general"), 0);
}

TEST_P(AttentionCases, ScoresFarAbove88OrAllFarBelowZero) {
  AttentionCase problem = plain_case({{1, sized(2000, 400)}, {70, 200}});
  for (const float shift : {400.F, -400.F}) {
    problem.shift = shift;
    check_both_kernels(problem);
  }
  problem.shift = 0;
  problem.sharpness = 100;
  check_both_kernels(problem);
}

TEST_P(AttentionCases, RowsThatSeeNoKeyAndMoreQueriesThanKeys) {
  AttentionCase problem = plain_case({{150, 20}, {3, 1}, {1, 0}, {40, 0}, {2, 300}});
  check_both_kernels(problem);
  problem.spec.mask = {.left = 5, .right = 2, .top_left = true};
  check_both_kernels(problem);
}

TEST_P(AttentionCases, EmptySequencesAndBatches) {
  check_both_kernels(plain_case({{0, 0}, {1, 70}, {0, 50}, {20, 20}, {0, 0}}));
  check_both_kernels(plain_case({{0, 0}, {0, 9}}));
  check_both_kernels(plain_case({}));
}

TEST_P(AttentionCases, WindowsAtTheirOwnLength) {
  for (const int32_t window : {1, 16, 64, 128}) {
    AttentionCase problem = plain_case({{3, 3 * window + 2}});
    for (const int32_t keys : {window - 1, window, window + 1}) {
      problem.sequences.push_back({1, keys});
      problem.sequences.push_back({keys, keys});
    }
    problem.spec.mask.left = window - 1;
    problem.sharpness = 0.5;  // so that every key counts
    check_both_kernels(problem);
  }
}

TEST_P(AttentionCases, PlansForMoreKeysThanTheDeviceHas) {
  const int32_t far = sized(3000, 500);
  AttentionCase problem = plain_case({{1, 5, far}, {1, far, 1}, {1, 0, far}, {40, 300, far}, {1, 640, far}});
  problem.device_lengths = true;
  problem.page_form = PageForm::device_table;
  check_both_kernels(problem);
  problem.spec.mask.left = 400;
  check_both_kernels(problem);
  problem.options.fixed_order = true;
  check_both_kernels(problem);
}

TEST_P(AttentionCases, FewQueriesOntoALongPrefix) {
  for (const int32_t queries : {5, 40}) check_both_kernels(plain_case({{queries, sized(9000, 900)}}, 128));
}

TEST_P(AttentionCases, SplitsThatTheCallerSets) {
  for (const int32_t splits : {1, 2, 13, 100}) {
    AttentionCase problem = plain_case({{1, sized(4000, 1000)}, {1, 3}, {3, 300}, {40, 200}});
    problem.options.splits = splits;
    check_both_kernels(problem);
  }
}

TEST_P(AttentionCases, ACacheOfMoreThanTwoBillionElements) {
  for (const int32_t page_size : {16, 1, 0}) {
    AttentionCase problem = plain_case({{1, 256}, {40, 200}});
    problem.spec.page_size = page_size;
    problem.skipped_pages =
        (int64_t{1} << 31) / (problem.spec.kv_heads * 64 * (page_size > 0 ? page_size : 256));
    problem.append.form = AppendForm::plain;
    check(problem);
    problem.out_dtype = DType::float32;  // forces the general kernel
    check(problem);
  }
}

TEST_P(AttentionCases, ASmallPlanAfterALargeOneInACapturedGraph) {
  AttentionCase problem = plain_case({{1, sized(2500, 500)}, {3, 40}, {150, 400}, {1, 900}});
  for (int32_t index = 0; index < sized(150, 10); ++index)
    problem.sequences.push_back({1 + index % 2, 30 + index});
  for (const DType out_dtype : {DType::bfloat16, DType::float32}) {
    problem.out_dtype = out_dtype;
    Scene scene(problem, bench().backend());
    Attention attention = bench().attention(problem.spec, {});
    attention.plan(scene.batch(), bench().stream());
    const auto replay = bench().backend().capture([&] { attention.run(scene.tensors(), bench().stream()); });
    for (const size_t count : {problem.sequences.size(), size_t{1}, size_t{0}, size_t{3}}) {
      attention.plan(scene.placement.batch(count), bench().stream());
      // A second replay of the same plan relies on the first to have reset the split tiles' counters.
      replay();
      bench().wait();
      scene.blank_results();
      replay();
      bench().wait();
      EXPECT_EQ(result_errors(scene, count, attention.kernel_name(scene.tensors())), "")
          << count << " sequences";
    }
  }
}

// Tests that the harness itself notices errors.
TEST_P(AttentionCases, AKeyTooFewAndAStrayRowAreNoticed) {
  AttentionCase problem = plain_case({{1, 500}, {1, 20}});
  problem.sharpness = 0.5;
  problem.lse = false;
  Scene scene(problem, bench().backend());
  Attention attention = bench().attention(problem.spec, {});
  const auto errors = [&](size_t count) {
    scene.blank_results();
    attention.plan(scene.batch(), bench().stream());
    attention.run(scene.tensors(), bench().stream());
    bench().wait();
    return result_errors(scene, count, attention.kernel_name(scene.tensors()));
  };
  EXPECT_EQ(errors(2), "");
  EXPECT_EQ(errors(1), "a result was written outside its rows\n");
  --scene.placement.sequences[0].keys;
  EXPECT_NE(errors(2), "");
}

INFER_DIST_TEST_ON(AttentionCases, all_places());

}  // namespace
}  // namespace infer_dist::kernels
