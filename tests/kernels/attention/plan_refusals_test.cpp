#include "tests/kernels/attention/api_rig.h"

namespace infer_dist::kernels {
namespace {

Attention on_cpu(const AttentionSpec& spec = small_spec, const AttentionOptions& options = {}) {
  return {spec, options, AttentionDevice::cpu(1)};
}

TEST(AttentionSettings, DefaultsAreFilledIn) {
  const Attention attention = on_cpu({.query_heads = 21, .kv_heads = 3, .head_size = 72});
  EXPECT_EQ(attention.spec().group, 7);
  EXPECT_EQ(attention.spec().value_size, 72);
}

TEST(AttentionSettings, WrongSpecsAreRefused) {
  using Spec = AttentionSpec;
  const std::pair<const char*, void (*)(Spec&)> faults[] = {
      {"query_heads is 0", [](Spec& s) { s.query_heads = 0; }},
      {"query_heads is 32768, not from 1 to 32767", [](Spec& s) { s.query_heads = 32768; }},
      {"kv_heads is 0", [](Spec& s) { s.kv_heads = 0; }},
      {"no multiple of kv_heads", [](Spec& s) { s.kv_heads = 3; }},
      {"group is -1", [](Spec& s) { s.group = -1; }},
      {"group_offset is 2", [](Spec& s) { s.group_offset = 2; }},
      {"the last query head reads KV head 2", [](Spec& s) { s.group_offset = 1; }},
      {"head_size is 0", [](Spec& s) { s.head_size = 0; }},
      {"head_size is 60, but there are kernels only for multiples of 8", [](Spec& s) { s.head_size = 60; }},
      {"value_size is 264", [](Spec& s) { s.value_size = 264; }},
      {"dtype is int32", [](Spec& s) { s.query_dtype = DType::int32; }},
      {"kv_dtype is bfloat16, but float16 queries", [](Spec& s) { s.kv_dtype = DType::bfloat16; }},
      {"kv_dtype is float16, but float8_e5m2", [](Spec& s) { s.query_dtype = DType::float8_e5m2; }},
      {"page_size is -4", [](Spec& s) { s.page_size = -4; }},
      {"page_size is 24, which is no power of two", [](Spec& s) { s.page_size = 24; }},
      {"left is -1", [](Spec& s) { s.mask.left = -1; }},
      {"right is 2147483647", [](Spec& s) { s.mask.right = INT32_MAX; }}};
  for (const auto& [message, spoil] : faults) {
    Spec spec = small_spec;
    spoil(spec);
    EXPECT_THAT([&] { on_cpu(spec); }, refused_with(message));
  }
}

TEST(AttentionSettings, WrongOptionsAndDevicesAreRefused) {
  const auto with = [](AttentionOptions options, AttentionDevice device = {}) {
    return [=] { const Attention attention(small_spec, options, device); };
  };
  EXPECT_THAT(with({.splits = -1}), refused_with("splits is -1"));
  EXPECT_THAT(with({.fixed_order = true, .splits = 2}), refused_with("fixed_order", "splits"));
  EXPECT_THAT(with({.backend = AttentionBackend::mma_sync}), refused_with("backend needs a GPU"));
  EXPECT_THAT(with({}, AttentionDevice::cpu(-1)), refused_with("threads is -1"));
  EXPECT_THAT(with({}, AttentionDevice::gpu(9999)), refused_with("device is"));
}

TEST(AttentionBatch, WrongSequencesAreRefused) {
  const auto planning = [](std::vector<AttentionSequence> sequences) {
    return [sequences = std::move(sequences)] { on_cpu().plan({sequences}); };
  };
  EXPECT_THAT(planning({{}, {.entry = -1}}), refused_with("sequences[1].entry is -1"));
  EXPECT_THAT(planning({{.first_query = INT32_MAX}}), refused_with("sequences[0].first_query"));
  EXPECT_THAT(planning({{.queries = -1}}), refused_with("sequences[0].queries is -1"));
  EXPECT_THAT(planning({{.keys = longest_sequence + 1}}), refused_with("sequences[0].keys", "536870912"));
  EXPECT_THAT(planning({{.cache_index = -1}}), refused_with("sequences[0].cache_index"));
  EXPECT_THAT(planning({{.first_key = -1}}), refused_with("sequences[0].first_key"));
  EXPECT_THAT(planning({{0, 4, 2}, {1, 0, 9}, {0, 2, 0}, {0, 0, 5}}),
              refused_with("sequences 3 and 0 overlap"));
  EXPECT_NO_THROW(planning({{0, 4, 2}, {1, 0, 9}, {0, 2, 0}, {0, 0, 4}})());
  EXPECT_THAT(planning(equal_sequences(4, longest_sequence, 1)), refused_with("queries", "overflow int32"));
  EXPECT_THAT(planning(equal_sequences(1, longest_sequence, 1)), refused_with("rows", "overflow int32"));
}

TEST(AttentionBatch, WrongPagesAreRefused) {
  const auto sequences = equal_sequences(2, 1, 5);
  std::vector<int32_t> pages{0, 1, 2, -3};
  const auto table = [&](std::initializer_list<int64_t> shape, DType dtype = DType::int32) {
    return dense_view(pages.data(), dtype, shape);
  };
  const auto planning = [&](const TensorView& rows, std::vector<int32_t> offsets = {},
                            int32_t page_size = 4) {
    return [=, &pages, offsets = std::move(offsets)] {
      on_cpu(paged_spec(page_size))
          .plan({sequences, rows, offsets, std::span(pages).first(rows.present() ? 0 : 4)});
    };
  };
  EXPECT_THAT(planning(table({2, 2})), refused_with("page_table holds -3 as page 1 of sequence 1"));
  EXPECT_THAT(planning(table({1, 2})), refused_with("page_table has 1 rows, but sequence 1"));
  EXPECT_THAT(planning(table({2, 1})),
              refused_with("page_table gives sequence 0 only 1 pages, but it needs 2"));
  EXPECT_THAT(planning(table({2, 1, 2})), refused_with("page_table's shape"));
  EXPECT_THAT(planning(table({2, 1}, DType::int64)), refused_with("page_table", "int32"));
  EXPECT_THAT(planning(table({2, 2}), {}, 0), refused_with("page_table", "page_size"));
  EXPECT_THAT(planning(table({2, 2}), {0, 2, 4}), refused_with("page_table and page_offsets"));
  EXPECT_THAT(planning({}), refused_with("page_indices is given without page_offsets"));
  EXPECT_THAT(planning({}, {0, 2, 4}), refused_with("page_indices holds -3"));
  EXPECT_THAT(planning({}, {0, 2, 3}), refused_with("page_offsets gives sequence 1 only 1 pages"));
  for (const std::vector<int32_t>& offsets : {std::vector{-1, 2, 4}, {0, 3, 2}, {0, 2, 5}}) {
    EXPECT_THAT(planning({}, offsets), refused_with("page_offsets must ascend"));
  }
  EXPECT_NO_THROW(planning(table({2, 2}), {}, 8)());  // the wrong entry lies past the last key
}

TEST(AttentionBatch, WrongReservationsAreRefused) {
  Attention attention = on_cpu();
  EXPECT_THAT([&] { attention.reserve({.queries = -1}); }, refused_with("queries is -1"));
  EXPECT_THAT([&] { attention.reserve({.sequences = -1}); }, refused_with("sequences is -1"));
  EXPECT_THAT([&] { attention.reserve({}, int64_t{1} << 31); }, refused_with("pages is 2147483648"));
  EXPECT_THAT([&] { attention.reserve({.queries = INT32_MAX}); }, refused_with("overflow int32"));
}

TEST(AttentionBatch, HelpersLayOutSequencesAndViews) {
  using testing::ElementsAre;
  using testing::FieldsAre;
  const std::vector queries{3, 0, 1};
  const std::vector keys{5, 2, 7};
  EXPECT_THAT(equal_sequences(2, 3, 5),
              ElementsAre(FieldsAre(0, 0, 3, 5, 0, 0), FieldsAre(1, 0, 3, 5, 1, 0)));
  EXPECT_THAT(packed_sequences(queries, keys).back(), FieldsAre(0, 3, 1, 7, 2, 0));
  EXPECT_THAT(packed_sequences(queries, keys, true).back(), FieldsAre(0, 3, 1, 7, 0, 7));
  const TensorView view = swap_axes(dense_view(nullptr, DType::uint8, {2, 3, 5}), 1, 2);
  EXPECT_THAT(view.shape, ElementsAre(2, 5, 3, 1));
  EXPECT_THAT(view.strides, ElementsAre(15, 1, 5, 0));

  const std::vector huge{INT32_MAX, 1, 1};
  EXPECT_THAT([] { equal_sequences(-1, 1, 1); }, refused_with("count is -1"));
  EXPECT_THAT([&] { packed_sequences(queries, {}); }, refused_with("keys has 0"));
  EXPECT_THAT([&] { packed_sequences(huge, keys); }, refused_with("queries overflows"));
  EXPECT_THAT([&] { packed_sequences(queries, huge, true); }, refused_with("keys overflows"));
  EXPECT_THAT([] { dense_view(nullptr, {}, {1, 1, 1, 1, 1}); }, refused_with("shape has 5 axes"));
  EXPECT_THAT([] { dense_view(nullptr, {}, {INT64_MAX, 2}); }, refused_with("shape overflows"));
  EXPECT_THAT([&] { swap_axes(view, 0, 4); }, refused_with("axes 0 and 4"));
}

}  // namespace
}  // namespace infer_dist::kernels
