#include <functional>

#include "tests/kernels/attention/api_rig.h"

namespace infer_dist::kernels {
namespace {

class AttentionCall : public ApiTest {
 protected:
  template <typename Tensors>
  using Faults = std::vector<std::pair<const char*, std::function<void(Tensors&)>>>;

  // Checks that each fault is refused with its message and leaves `result` unchanged, and that the good call
  // changes it.
  template <typename Tensors, typename Call>
  void expect_refusals(const Tensors& good, const TensorView& result, const Faults<Tensors>& faults,
                       const Call& call) {
    number_tokens(result, -9);
    for (const auto& [message, spoil] : faults) {
      Tensors tensors = good;
      spoil(tensors);
      EXPECT_THAT([&] { call(tensors); }, refused_with(message));
    }
    EXPECT_EQ(token_of(result, 0), -9);
    call(good);
    EXPECT_NE(token_of(result, 0), -9);
  }

  void expect_run_refusals(Attention& attention, const AttentionTensors& good,
                           const Faults<AttentionTensors>& faults) {
    expect_refusals(good, good.out, faults, [&](const auto& tensors) { attention.run(tensors, stream); });
  }

  Attention planned(const AttentionSpec& spec, int32_t queries, int32_t keys, const TensorView& pages = {}) {
    Attention attention(spec, {}, device);
    attention.plan({equal_sequences(2, queries, keys), pages}, stream);
    return attention;
  }

  static void* moved(void* data, int64_t bytes) { return static_cast<std::byte*>(data) + bytes; }
};

TEST_P(AttentionCall, WrongTensorsOfARunAreRefused) {
  Attention attention = planned(small_spec, 3, 9);
  expect_run_refusals(
      attention, averaging(2, 3, 2, 9),
      {{"q is missing", [](auto& t) { t.q.data = nullptr; }},
       {"q is bfloat16, not float16", [](auto& t) { t.q.dtype = DType::bfloat16; }},
       {"q has 2 query heads, not 4", [](auto& t) { t.q.shape[2] = 2; }},
       {"q has 32 elements in a head, not 64", [](auto& t) { t.q.shape[3] = 32; }},
       {"q has 1 batch entries, but the plan needs 2", [](auto& t) { t.q.shape[0] = t.out.shape[0] = 1; }},
       {"q has 2 tokens, but the plan needs 3", [](auto& t) { t.q.shape[1] = t.out.shape[1] = 2; }},
       {"q has an axis of length -1", [](auto& t) { t.q.shape[0] = -1; }},
       {"q is not aligned", [](auto& t) { t.q.data = moved(t.q.data, 1); }},
       {"k is missing", [](auto& t) { t.cache.k = {}; }},
       {"k has a negative stride", [](auto& t) { t.cache.k.strides[1] = -128; }},
       {"k has a stride of 9223372036854775807", [](auto& t) { t.cache.k.strides[1] = INT64_MAX; }},
       {"k has 8 tokens, but the plan needs 9", [](auto& t) { t.cache.k.shape[1] = 8; }},
       {"k has 0 batch entries", [](auto& t) { t.cache.k.shape[0] = 0; }},
       {"v has 9 KV heads, not 2", [](auto& t) { t.cache.v = swap_axes(t.cache.v, 1, 2); }},
       {"v is float8_e5m2, not float16", [](auto& t) { t.cache.v.dtype = DType::float8_e5m2; }},
       {"out is missing", [](auto& t) { t.out = {}; }},
       {"out is uint8", [](auto& t) { t.out.dtype = DType::uint8; }},
       {"out has 2 tokens, not 3", [](auto& t) { t.out.shape[1] = 2; }},
       {"out is written, but its strides", [](auto& t) { t.out.strides[0] = 0; }},
       {"out is written, but its strides", [](auto& t) { t.out.strides[2] = 63; }},
       {"out overlaps q", [](auto& t) { t.out = t.q; }},
       {"out overlaps v", [](auto& t) { t.out.data = moved(t.cache.v.data, 64); }},
       {"lse is float16, not float32", [&](auto& t) { t.lse = halves({2, 3, 4}); }},
       {"lse has more than 3 axes", [&](auto& t) { t.lse = floats({2, 3, 4, 2}); }},
       {"lse has 4 tokens, not 3", [&](auto& t) { t.lse = floats({2, 4, 3}); }},
       {"lengths is int64", [&](auto& t) { t.cache.lengths = zeros(DType::int64, {2}); }},
       {"lengths has 1 sequences", [&](auto& t) { t.cache.lengths = integers({1}, {9}); }},
       {"page_table is given, but", [&](auto& t) { t.cache.page_table = integers({2, 1}, {0, 1}); }}});
}

TEST_P(AttentionCall, WrongScoreOptionsAreRefused) {
  Attention attention = planned(small_spec, 3, 9);
  expect_run_refusals(
      attention, averaging(2, 3, 2, 9),
      {{"scale is nan", [](auto& t) { t.scale = NAN; }},
       {"scale is 0", [](auto& t) { t.scale = 0; }},
       {"soft_cap is -1", [](auto& t) { t.soft_cap = -1; }},
       {"q_scale is inf", [](auto& t) { t.q_scale.value = INFINITY; }},
       {"k_scale is 0", [](auto& t) { t.cache.k_scale.value = 0; }},
       {"v_scale has 4 KV heads, not 2", [&](auto& t) { t.cache.v_scale.tensor = floats({2, 4}); }},
       {"out_scale is float16", [&](auto& t) { t.out_scale.tensor = halves({2, 2}); }},
       {"alibi_slopes has 2 query heads", [&](auto& t) { t.alibi_slopes = floats({2, 2}); }},
       {"bias is int32", [&](auto& t) { t.bias = zeros(DType::int32, {2, 3, 4, 9}); }},
       {"bias has 2 tokens, not 3", [&](auto& t) { t.bias = floats({1, 2, 1, 9}); }},
       {"bias covers 8 keys, but the plan has a sequence of 9",
        [&](auto& t) { t.bias = floats({1, 1, 1, 8}); }},
       {"custom_mask covers 8 keys", [&](auto& t) { t.custom_mask = zeros(DType::uint8, {2, 3, 4, 1}); }},
       {"custom_mask is float32", [&](auto& t) { t.custom_mask = floats({2, 3, 4, 2}); }},
       {"probability is 1", [](auto& t) { t.dropout.probability = 1; }},
       {"probability is nan", [](auto& t) { t.dropout.probability = NAN; }},
       {"seed is int32", [&](auto& t) { t.dropout.device_seed = integers({1}, {0}); }},
       {"offset has 2 elements", [&](auto& t) { t.dropout.device_offset = zeros(DType::int64, {2}); }},
       {"scores covers 8 keys", [&](auto& t) { t.scores = floats({2, 3, 4, 8}); }},
       {"random_values has 1 query heads", [&](auto& t) { t.random_values = floats({2, 3, 1, 9}); }},
       {"probabilities overlaps scores",
        [&](auto& t) { t.scores = t.probabilities = floats({2, 3, 4, 9}); }}});
}

TEST_P(AttentionCall, PagesOfThePlanHaveToFitTheCache) {
  std::vector<int32_t> pages{-1, 4, 0, 1, 2, 3};
  Attention attention =
      planned(paged_spec(4, {.left = 4}), 1, 9, dense_view(pages.data(), DType::int32, {2, 3}));
  expect_run_refusals(
      attention, averaging(2, 1, 5, 4),
      {{"v has 4 pages, but the plan's page indices reach 4", [](auto& t) { t.cache.v.shape[0] = 4; }},
       {"k has 2 tokens in a page, not 4", [](auto& t) { t.cache.k.shape[1] = 2; }},
       {"page_table is given on the device, but",
        [&](auto& t) { t.cache.page_table = integers({2, 3}, pages); }},
       {"lengths may move a window onto pages", [&](auto& t) { t.cache.lengths = integers({2}, {9, 9}); }}});
  EXPECT_THAT(
      [&] { planned(paged_spec(4, {.left = 5}), 1, 9, dense_view(pages.data(), DType::int32, {2, 3})); },
      refused_with("page_table holds -1 as page 0 of sequence 0"));
}

TEST_P(AttentionCall, APageTableOnTheDeviceHasToFitThePlan) {
  Attention attention = planned(paged_spec(4), 1, 9);
  AttentionTensors good = averaging(2, 1, 6, 4);
  good.cache.page_table = integers({2, 3}, {5, 4, 0, 1, 2, 3});
  Faults<AttentionTensors> faults{
      {"page_table is missing", [](auto& t) { t.cache.page_table = {}; }},
      {"page_table is uint8", [](auto& t) { t.cache.page_table.dtype = DType::uint8; }},
      {"page_table has 1 rows, but the plan needs 2", [](auto& t) { t.cache.page_table.shape[0] = 1; }},
      {"page_table has 2 pages in a row", [](auto& t) { t.cache.page_table.shape[1] = 2; }},
      {"page_table has 3 page indices, but the plan needs 4",
       [](auto& t) { t.cache.page_table = {t.cache.page_table.data, DType::int32, {3, 3, 1, 1}, {1, 1}}; }}};
  if (!device.is_gpu) {
    faults.emplace_back("page_table holds 5 as page 0 of sequence 0",
                        [](auto& t) { t.cache.k.shape[0] = 5; });
    faults.emplace_back("lengths[1] is 10", [&](auto& t) { t.cache.lengths = integers({2}, {0, 10}); });
  }
  expect_run_refusals(attention, good, faults);
}

TEST_P(AttentionCall, WrongTensorsOfAnAppendAreRefused) {
  Attention attention = planned(small_spec, 3, 3);
  const AttentionTensors tensors = averaging(2, 3, 2, 9);
  const AppendTensors good{.k = floats({2, 3, 2, 64}),
                           .v = halves({2, 3, 2, 64}),
                           .cache = tensors.cache,
                           .frequencies = floats({32}),
                           .q = tensors.q,
                           .rotated_q = tensors.q};
  const auto tables = [&](AppendTensors& t, int64_t positions, int64_t sine_pairs) {
    t.frequencies = {};
    t.cosines = floats({positions, 8});
    t.sines = floats({positions, sine_pairs});
  };
  Faults<AppendTensors> faults{
      {"k is float8_e4m3fn", [](auto& t) { t.k.dtype = DType::float8_e4m3; }},
      {"v is missing", [](auto& t) { t.v = {}; }},
      {"v has 2 tokens, not 3", [](auto& t) { t.v.shape[1] = 2; }},
      {"k_cache has 2 tokens, but the plan needs 3", [](auto& t) { t.cache.k.shape[1] = 2; }},
      {"v_cache is written, but its strides", [](auto& t) { t.cache.v.strides[2] = 0; }},
      {"v_cache overlaps k_cache", [](auto& t) { t.cache.k = t.cache.v; }},
      {"frequencies has 33 pairs, not from 1 to 32", [&](auto& t) { t.frequencies = floats({33}); }},
      {"frequencies is float16", [&](auto& t) { t.frequencies = halves({8}); }},
      {"frequencies and cosines are both given", [&](auto& t) { t.cosines = t.sines = floats({3, 8}); }},
      {"only one of cosines and sines", [&](auto& t) { t.sines = floats({3, 8}); }},
      {"cosines covers 2 keys", [&](auto& t) { tables(t, 2, 8); }},
      {"sines has 4 pairs, not 8", [&](auto& t) { tables(t, 3, 4); }},
      {"q is given, but neither frequencies", [](auto& t) { t.frequencies = {}; }},
      {"rotated_q is missing", [](auto& t) { t.rotated_q = {}; }},
      {"rotated_q overlaps q", [](auto& t) { t.rotated_q.data = moved(t.q.data, 2); }}};
  if (!device.is_gpu) {
    faults.emplace_back("lengths[0] is 2", [&](auto& t) { t.cache.lengths = integers({2}, {2, 3}); });
  }
  expect_refusals(good, good.cache.v, faults, [&](const auto& given) { attention.append(given, stream); });
  EXPECT_THAT([&] { planned(small_spec, 3, 2).append(good, stream); },
              refused_with("more queries than keys"));
}

TEST_P(AttentionCall, WrongTensorsOfAMergeAreRefused) {
  const MergeTensors good{halves({2, 3, 4, 8}), floats({2, 3, 4}), floats({3, 4, 8}), floats({3, 4})};
  expect_refusals(
      good, good.out,
      Faults<MergeTensors>{{"parts is uint8", [](auto& t) { t.parts.dtype = DType::uint8; }},
                           {"parts is so large", [](auto& t) { t.parts.shape[1] = INT32_MAX; }},
                           {"part_lse is missing", [](auto& t) { t.part_lse = {}; }},
                           {"part_lse has 1 parts, not 2", [](auto& t) { t.part_lse.shape[0] = 1; }},
                           {"out has 4 elements in a head, not 8", [](auto& t) { t.out.shape[2] = 4; }},
                           {"out overlaps parts", [](auto& t) { t.out.data = t.parts.data; }},
                           {"lse has 2 heads, not 4", [](auto& t) { t.lse.shape[1] = 2; }},
                           {"lse overlaps part_lse", [](auto& t) { t.lse.data = t.part_lse.data; }}},
      [&](const auto& tensors) { merge(tensors, device, stream); });
}

INFER_DIST_TEST_ON(AttentionCall, api_devices());

}  // namespace
}  // namespace infer_dist::kernels
