#include <cstring>

#include "tests/kernels/attention/harness/harness.h"
#include "tests/support/backends.h"

namespace infer_dist::kernels {
namespace {

using Batch = std::vector<AttentionSequence>;

// Prefills one long prompt, then recomputes parts of it as separate sequences on the same cache, to compare
// the bits.
class Retelling {
 public:
  Retelling(const Bench& bench, const AttentionCase& problem)
      : bench_(bench),
        scene_(problem, bench.backend()),
        attention_(bench.attention(problem.spec, problem.options)) {
    run({scene_.placement.sequences});
    whole_out_ = scene_.out.bytes();
    whole_lse_ = scene_.lse.bytes();
    errors_ = result_errors(scene_, 1, kernel());
  }

  std::string kernel() const { return attention_.kernel_name(scene_.tensors()); }
  // The whole prompt's prefill, checked against the naive attention.
  const std::string& errors() const { return errors_; }

  // Recomputes up to `count` runs of `queries` tokens, ending every `step` tokens back from the prompt's end,
  // with `together` runs in each launch. Returns how many tokens differ in any bit from the whole prefill.
  int differing_tokens(int32_t queries, int32_t step, int32_t count, size_t together) {
    std::vector<Batch> launches;
    for (int32_t end = scene_.problem.sequences[0].keys; end > 0 && count-- > 0; end -= step) {
      if (launches.empty() || launches.back().size() == together) launches.emplace_back();
      const int32_t first = std::max(0, end - queries);
      launches.back().push_back({.first_query = first, .queries = end - first, .keys = end});
    }
    return differing_tokens(launches);
  }

  int differing_tokens(const std::vector<Batch>& launches) {
    run(launches);
    int differing = 0;
    for (const Batch& launch : launches) {
      for (const AttentionSequence& sequence : launch) {
        for (int32_t token = sequence.first_query; token < sequence.keys; ++token) {
          differing += differs(scene_.out, whole_out_, token) || differs(scene_.lse, whole_lse_, token);
        }
      }
    }
    return differing;
  }

 private:
  static bool differs(const Array& array, const std::vector<std::byte>& whole, int64_t token) {
    const int64_t bytes = array.view().strides[1] * size_of(array.view().dtype);
    return std::memcmp(&array.bytes()[token * bytes], &whole[token * bytes], bytes) != 0;
  }

  void run(const std::vector<Batch>& launches) {
    scene_.blank_results();
    for (const Batch& launch : launches) {
      AttentionBatch batch = scene_.batch();
      batch.sequences = launch;
      attention_.plan(batch, bench_.stream());
      attention_.run(scene_.tensors(), bench_.stream());
    }
    bench_.wait();
    scene_.out.download();
    scene_.lse.download();
  }

  const Bench& bench_;
  Scene scene_;
  Attention attention_;
  std::vector<std::byte> whole_out_;
  std::vector<std::byte> whole_lse_;
  std::string errors_;
};

class FixedOrder : public PlaceTest {
 protected:
  // On a GPU the prompt spans several segments, and the longer one also a change of segment size.
  static AttentionCase prompt(bool longer, int32_t head_size = 64, int32_t value_size = 0) {
    const int32_t length = on_gpu() ? (longer ? 4900 : 1700) : (longer ? 420 : 300);
    AttentionCase problem = plain_case({{length, length}}, head_size, value_size);
    problem.spec.query_heads = 4;
    problem.spec.kv_heads = 1;
    problem.options.fixed_order = true;
    return problem;
  }

  void expect_the_same_bits(const AttentionCase& problem) {
    Retelling retelling(bench(), problem);
    SCOPED_TRACE("kernel " + retelling.kernel() + ", " + describe(problem));
    const int32_t length = problem.sequences[0].keys;
    EXPECT_EQ(retelling.errors(), "");
    // A GPU splits the tiles of a small batch, and keeps most of those of a large one whole.
    EXPECT_EQ(retelling.differing_tokens(1, length / 13, 14, 1), 0) << "decoded alone";
    EXPECT_EQ(retelling.differing_tokens(1, length / 150, 160, 50), 0)
        << "decoded in batches of many lengths";
    EXPECT_EQ(retelling.differing_tokens(1, 1, 530, 530), 0) << "decoded in a large batch";
    EXPECT_EQ(retelling.differing_tokens(4, 37, 40, 8), 0) << "verified as drafts";
    EXPECT_EQ(retelling.differing_tokens(length / 5 + 3, length / 5 + 3, 5, 2), 0) << "prefilled in chunks";
    const Batch mixed = {{.first_query = length - 1, .queries = 1, .keys = length},
                         {.first_query = length - 120, .queries = 101, .keys = length - 19},
                         {.first_query = length - 10, .queries = 7, .keys = length - 3},
                         {.first_query = 2, .queries = 3, .keys = 5}};
    EXPECT_EQ(retelling.differing_tokens({mixed}), 0) << "in a mixed batch";
  }
};

TEST_P(FixedOrder, GivesARowTheSameBitsHoweverItIsBatched) {
  expect_the_same_bits(prompt(true, 64));
  expect_the_same_bits(prompt(true, 128));
  expect_the_same_bits(prompt(false, 192, 128));
  expect_the_same_bits(prompt(false, 256));
}

TEST_P(FixedOrder, HoldsWithWindowsAndAdjustedScores) {
  AttentionCase windowed = prompt(true);
  windowed.spec.mask.left = on_gpu() ? 1234 : 150;
  expect_the_same_bits(windowed);

  AttentionCase capped = prompt(false, 128);
  capped.spec.query_dtype = capped.spec.kv_dtype = DType::float16;
  capped.soft_cap = 5;
  expect_the_same_bits(capped);

  AttentionCase sloped = prompt(false, 96);
  sloped.spec.mask.left = on_gpu() ? 700 : 70;
  sloped.spec.page_size = 1;
  sloped.alibi = true;
  expect_the_same_bits(sloped);
}

TEST_P(FixedOrder, HoldsInTheGeneralKernel) {
  AttentionCase problem = prompt(true);
  problem.out_dtype = DType::float32;  // runs the general kernel on a tuned kernel's plan
  expect_the_same_bits(problem);

  problem = prompt(false, 136);
  problem.out_dtype = DType::float32;
  problem.spec.mask.left = on_gpu() ? 900 : 90;
  problem.soft_cap = 5;
  expect_the_same_bits(problem);

  problem = prompt(false);
  problem.spec.query_dtype = problem.spec.kv_dtype = DType::float32;
  expect_the_same_bits(problem);
}

TEST_P(FixedOrder, DoesNotHoldWithoutTheSetting) {
  AttentionCase problem = prompt(false);
  problem.options.fixed_order = false;
  Retelling retelling(bench(), problem);
  EXPECT_EQ(retelling.errors(), "");
  EXPECT_GT(retelling.differing_tokens(1, 1, 30, 1), 0);
}

INFER_DIST_TEST_ON(FixedOrder, all_places());

}  // namespace
}  // namespace infer_dist::kernels
