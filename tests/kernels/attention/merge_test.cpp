#include <cmath>

#include "tests/kernels/attention/harness/harness.h"
#include "tests/kernels/attention/harness/naive.h"
#include "tests/support/backends.h"
#include "tests/support/random.h"

namespace infer_dist::kernels {
namespace {

using Merge = PlaceTest;

TEST_P(Merge, WeighsPartsByTheirLogSumExp) {
  constexpr DType types[] = {DType::float32, DType::bfloat16, DType::float16};
  for (uint64_t seed = 0; seed < 27; ++seed) {
    SCOPED_TRACE(seed);
    Dice dice(seed);
    const int64_t count = dice.between(1, 6);
    const int64_t tokens = dice.between(1, 9);
    const int64_t heads = dice.between(1, 5);
    const int64_t size = dice.one_in(2) ? 128 : dice.between(1, 300);
    const Arrangement arrangement{
        .order = {0, 2, 1, 3}, .gap = dice.between(0, 3), .step = dice.between(1, 2)};
    const auto centre = static_cast<float>(300 * dice.between(-1, 1));
    Memory& memory = bench().backend();
    Array parts(memory, types[seed % 3], {count, tokens, heads, size}, arrangement);
    Array part_lse(memory, DType::float32, {count, tokens, heads, 1}, arrangement);
    Array out(memory, types[seed / 3 % 3], {tokens, heads, size, 1}, arrangement);
    Array lse = seed < 18 ? Array(memory, DType::float32, {tokens, heads, 1, 1}, arrangement) : Array();
    for (int64_t row = 0; row < count * tokens * heads; ++row) {
      // An empty part's values stay NaN.
      const bool empty = dice.one_in(3);
      const int64_t at[] = {row / heads / tokens, row / heads % tokens, row % heads};
      part_lse.at<float>(at[0], at[1], at[2]) = empty ? -INFINITY : centre + 4 * dice.signed_unit();
      if (!empty) parts.put_row(at[0], at[1], at[2], noise_row({seed, static_cast<uint64_t>(row)}, size));
    }
    for (Array* each : {&parts, &part_lse, &out, &lse}) each->upload();
    merge({parts.view(), part_lse.view(), out.view(), lse.view()}, GetParam().device, bench().stream());
    bench().wait();
    out.download();
    lse.download();

    for (int64_t row = 0; row < tokens * heads; ++row) {
      const int64_t token = row / heads;
      const int64_t head = row % heads;
      const auto weight = [&](int64_t part) {
        return std::exp(double{part_lse.at<float>(part, token, head)});
      };
      double total = 0;
      for (int64_t part = 0; part < count; ++part) total += weight(part);
      std::vector<Expected> expected(size, {0, total == 0 ? 0 : 1e-6});
      for (int64_t part = 0; part < count; ++part) {
        const std::vector<float> values = parts.row(part, token, head);
        for (int64_t i = 0; weight(part) > 0 && i < size; ++i)
          expected[i].value += weight(part) / total * values[i];
      }
      std::vector<float> actual(size);
      for (int64_t i = 0; i < size; ++i) actual[i] = out.take_row(token, head, i)[0];
      ASSERT_EQ(first_difference(actual, expected, out.view().dtype), "") << "row " << row;
      if (!lse.present()) continue;
      ASSERT_EQ(first_difference(lse.take_row(token, head), std::array{Expected{std::log(total), 1e-6}},
                                 DType::float32),
                "");
    }
    EXPECT_TRUE(out.is_blank() && lse.is_blank());
  }
}

TEST_P(Merge, OfTwoHalvesOfTheKeysIsAttentionOverAll) {
  constexpr int32_t queries = 9;
  AttentionCase problem = plain_case({{queries, 300}});
  problem.spec.query_dtype = problem.spec.kv_dtype = DType::float32;
  problem.spec.mask = {};
  Memory& memory = bench().backend();
  Scene scene(problem, memory);
  const Array parts(memory, DType::float32, {2, queries, 8, 64});
  const Array part_lse(memory, DType::float32, {2, queries, 8, 1});

  // The halves are two batch entries that have the same queries.
  AttentionTensors tensors = scene.tensors();
  tensors.q.shape[0] = 2;
  tensors.q.strides[0] = 0;
  tensors.out = parts.view();
  tensors.lse = part_lse.view();
  const AttentionSequence halves[] = {{.queries = queries, .keys = 111},
                                      {.entry = 1, .queries = queries, .keys = 189, .first_key = 111}};
  AttentionBatch batch = scene.batch();
  batch.sequences = halves;
  Attention attention = bench().attention(problem.spec, {});
  attention.plan(batch, bench().stream());
  attention.run(tensors, bench().stream());
  merge({parts.view(), part_lse.view(), dense_view(scene.out.view().data, DType::float32, {queries, 8, 64}),
         dense_view(scene.lse.view().data, DType::float32, {queries, 8})},
        GetParam().device, bench().stream());
  bench().wait();
  EXPECT_EQ(result_errors(scene, 1, attention.kernel_name(tensors)), "");
}

INFER_DIST_TEST_ON(Merge, each_device());

}  // namespace
}  // namespace infer_dist::kernels
