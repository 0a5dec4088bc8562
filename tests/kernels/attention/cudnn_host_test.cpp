// The cuDNN backend's decisions on the host, which need neither a GPU nor cuDNN.

#include <algorithm>
#include <functional>

#include "core/base/error.h"
#include "core/ops/step_inputs.h"
#include "engine/plan/buckets.h"
#include "infer_dist/attention.h"
#include "kernels/attention/cudnn/arrangement.h"
#include "kernels/attention/cudnn/coverage.h"
#include "kernels/attention/decoder_op.h"
#include "tests/support/errors.h"

namespace infer_dist::kernels {
namespace {

// Llama-3.1-8B's attention shapes. The tensors' elements are never read.
class CudnnHost : public testing::Test {
 protected:
  TensorView view(std::initializer_list<int64_t> shape, DType dtype = DType::bfloat16) {
    return dense_view(&anchor_, dtype, shape);
  }

  alignas(16) int32_t anchor_ = 0;
  AttentionSpec spec_ = attention_spec(
      {.query_heads = 32, .kv_heads = 8, .head_size = 128, .group = 4, .page_size = 16}, DType::bfloat16);
  AttentionTensors tensors_{.q = view({1, 8192, 32, 128}),
                            .cache = {.k = view({5000, 16, 8, 128}),
                                      .v = view({5000, 16, 8, 128}),
                                      .page_table = view({1024, 8192}, DType::int32)},
                            .out = view({1, 8192, 32, 128})};
};

TEST_F(CudnnHost, AJobsBucketsShareFewPlansAndBindingBuildsThemAll) {
  const engine::BucketSet buckets({.max_tokens = 8192, .max_sequences = 1024, .max_logit_rows = 1024});
  std::vector<FusedShape> shapes;
  const auto plans_after = [&](const std::vector<Bucket>& list) {
    for (const Bucket& bucket : list) {
      for (const CudnnPass& pass : arrange_for_cudnn(spec_, attention_capacity(sizes_of(bucket)), tensors_)) {
        const FusedShape& shape = pass.runs.at(0).shape;
        if (std::ranges::count(shapes, shape) == 0) shapes.push_back(shape);
      }
    }
    return shapes.size();
  };
  EXPECT_GT(buckets.all().size(), 60);
  EXPECT_EQ(plans_after(buckets.all()), 21);
  EXPECT_EQ(plans_after(buckets.replayed()), 21);
}

TEST_F(CudnnHost, WidePageTablesTakeSeveralLaunches) {
  const AttentionCapacity capacity{1000, 1000, true};
  EXPECT_EQ(arrange_for_cudnn(spec_, capacity, tensors_).at(0).batch.entries, 1024);
  tensors_.cache.page_table = view({1000, 1 << 20}, DType::int32);
  EXPECT_EQ(arrange_for_cudnn(spec_, capacity, tensors_).at(0).batch.entries, 8);
  tensors_.cache.page_table = view({1000, 1 << 24}, DType::int32);
  EXPECT_THAT([&] { arrange_for_cudnn(spec_, capacity, tensors_); }, throws_naming<InputError>("page_table"));
}

TEST_F(CudnnHost, AShardThatSplitsGroupsHasARunForEachGroupSize) {
  spec_.group_offset = 3;
  spec_.query_heads = 27;
  std::vector<std::vector<int64_t>> runs;
  const CudnnPass pass = arrange_for_cudnn(spec_, {1, 1, true}, tensors_).at(0);
  runs.reserve(pass.runs.size());
  for (const HeadRun& run : pass.runs)
    runs.push_back({run.first_query_head, run.shape.query_heads, run.first_kv_head, run.shape.kv_heads});
  EXPECT_EQ(runs, (std::vector<std::vector<int64_t>>{{0, 1, 0, 1}, {1, 24, 1, 6}, {25, 2, 7, 1}}));
}

TEST_F(CudnnHost, MissingSettingsAndTypesAreNamed) {
  const auto cover = [&](AttentionOptions options) {
    return [this, options] { require_cudnn_covers(spec_, options); };
  };
  EXPECT_NO_THROW(cover({})());
  EXPECT_THAT(cover({.fixed_order = true}), throws_naming<InputError>("cudnn", "fixed_order"));
  EXPECT_THAT(cover({.splits = 2}), throws_naming<InputError>("splits"));
  spec_.kv_dtype = DType::float16;
  EXPECT_THAT(cover({}), throws_naming<InputError>("kv_dtype"));
  spec_.kv_dtype = DType::float8_e4m3;
  EXPECT_THAT(cover({}), throws_naming<InputError>("float8_e4m3"));
  spec_.query_dtype = spec_.kv_dtype = DType::float32;
  EXPECT_THAT(cover({}), throws_naming<InputError>("float32"));
}

TEST_F(CudnnHost, OnlyAPagedCacheHasToBeginWithAPage) {
  const auto cover = [&](int32_t first_key) {
    require_cudnn_covers(
        spec_, std::vector<AttentionSequence>{{}, {.queries = 1, .keys = 9, .first_key = first_key}});
  };
  EXPECT_NO_THROW(cover(32));
  EXPECT_THAT([&] { cover(33); }, throws_naming<InputError>("first_key"));
  spec_.page_size = 0;
  EXPECT_NO_THROW(cover(33));
}

TEST_F(CudnnHost, MissingTensorsAndLayoutsAreNamed) {
  EXPECT_NO_THROW(require_cudnn_covers(spec_, tensors_));
  const TensorView any = view({1}, DType::float32);
  const std::pair<const char*, std::function<void(AttentionTensors&)>> changes[] = {
      {"alibi_slopes", [&](AttentionTensors& t) { t.alibi_slopes = any; }},
      {"bias", [&](AttentionTensors& t) { t.bias = any; }},
      {"custom_mask", [&](AttentionTensors& t) { t.custom_mask = any; }},
      {"dropout", [](AttentionTensors& t) { t.dropout.probability = 0.5; }},
      {"scores", [&](AttentionTensors& t) { t.scores = any; }},
      {"probabilities", [&](AttentionTensors& t) { t.probabilities = any; }},
      {"random_values", [&](AttentionTensors& t) { t.random_values = any; }},
      {"q_scale", [&](AttentionTensors& t) { t.q_scale.tensor = any; }},
      {"k_scale", [&](AttentionTensors& t) { t.cache.k_scale.tensor = any; }},
      {"v_scale", [](AttentionTensors& t) { t.cache.v_scale.value = 2; }},
      {"out_scale", [](AttentionTensors& t) { t.out_scale.value = 2; }},
      {"scale of 0 or less", [](AttentionTensors& t) { t.scale = -1; }},
      {"out of another type", [](AttentionTensors& t) { t.out.dtype = DType::float32; }},
      {"needs q aligned", [](AttentionTensors& t) { t.q.strides[1] += 4; }},
      {"needs k aligned", [](AttentionTensors& t) { t.cache.k.strides[2] = 0; }},
      {"needs v aligned", [](AttentionTensors& t) { t.cache.v = swap_axes(t.cache.v, 1, 3); }},
      {"needs out aligned", [](AttentionTensors& t) { t.out.data = static_cast<char*>(t.out.data) + 2; }}};
  for (const auto& [words, change] : changes) {
    AttentionTensors changed = tensors_;
    change(changed);
    EXPECT_THAT([&] { require_cudnn_covers(spec_, changed); }, throws_naming<InputError>("cudnn", words));
  }
}

}  // namespace
}  // namespace infer_dist::kernels
