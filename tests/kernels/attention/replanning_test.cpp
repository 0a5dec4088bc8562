#include <numeric>

#include "tests/kernels/attention/api_rig.h"

namespace infer_dist::kernels {
namespace {

class AttentionPlans : public ApiTest {};

TEST_P(AttentionPlans, ARunNeedsAPlanThatIsNewerThanTheReservation) {
  Attention attention(small_spec, {}, device);
  const AttentionTensors tensors = averaging(1, 1, 1, 8);
  EXPECT_THAT([&] { attention.run(tensors, stream); }, refused_with("there is no plan"));
  attention.plan({equal_sequences(1, 1, 8)}, stream);
  attention.reserve({.queries = 4, .sequences = 4});
  EXPECT_THAT([&] { attention.run(tensors, stream); }, refused_with("there is no plan", "reserve"));
}

TEST_P(AttentionPlans, ARefusedPlanLeavesTheEarlierOne) {
  Attention attention(small_spec, {}, device);
  const AttentionTensors tensors = averaging(1, 1, 1, 8);
  attention.plan({equal_sequences(1, 1, 5)}, stream);
  EXPECT_THAT([&] { attention.plan({equal_sequences(1, 1, -1)}, stream); }, refused_with("keys"));
  attention.run(tensors, stream);
  EXPECT_THAT(token_of(tensors.out, 0), is_mean(0, 5));
}

TEST_P(AttentionPlans, GrowAndShrink) {
  Attention attention(small_spec, {}, device);
  const AttentionTensors tensors = averaging(8, 70, 8, 100);
  for (const auto& [count, queries, keys] : {std::array{1, 1, 3}, {8, 70, 100}, {2, 1, 90}}) {
    attention.plan({equal_sequences(count, queries, keys)}, stream);
    attention.run(tensors, stream);
    const int64_t last = count - 1;
    EXPECT_THAT(token_of(tensors.out, last * 70 + queries - 1), is_mean(last * 100, last * 100 + keys));
  }
}

// On a GPU the first runs keep the stream busy, so the host plans far ahead of the uploads.
TEST_P(AttentionPlans, EachRunHasThePlanBeforeIt) {
  constexpr int32_t steps = 40;
  const int32_t busy_tokens = device.is_gpu ? 2048 : 8;
  const AttentionTensors busy = averaging(1, busy_tokens, 1, busy_tokens);
  const AttentionTensors tensors = averaging(steps, 1, steps, 16);
  Attention other(small_spec, {}, device);
  Attention attention(paged_spec(16), {}, device);
  other.plan({equal_sequences(1, busy_tokens, busy_tokens)}, stream);
  for (int32_t step = 0; step < steps; ++step) {
    for (int repeat = 0; repeat < (step == 1 ? 50 : 0); ++repeat) other.run(busy, stream);
    const AttentionSequence sequence{.entry = step, .queries = 1, .keys = 16};
    int32_t page = steps - 1 - step;
    attention.plan({{&sequence, 1}, dense_view(&page, DType::int32, {1, 1})}, stream);
    attention.run(tensors, stream);
  }
  for (int64_t step = 0; step < steps; ++step) {
    EXPECT_THAT(token_of(tensors.out, step), is_mean((steps - 1 - step) * 16, (steps - step) * 16));
  }
}

TEST_P(AttentionPlans, TensorsWithoutElementsNeedNoData) {
  Attention attention(paged_spec(16), {}, device);
  const TensorView no_rows = dense_view(nullptr, DType::float16, {1, 0, 4, 64});
  const TensorView no_tokens = dense_view(nullptr, DType::float16, {1, 0, 2, 64});
  const TensorView no_pages = dense_view(nullptr, DType::float16, {0, 16, 2, 64});
  attention.plan({}, stream);
  attention.append({no_tokens, no_tokens, {no_pages, no_pages}}, stream);
  attention.run({no_rows, {no_pages, no_pages}, no_rows}, stream);

  const AttentionTensors keyless{
      halves({1, 2, 4, 64}), {no_pages, no_pages}, halves({1, 2, 4, 64}), floats({1, 2, 4})};
  number_tokens(keyless.out, 5);
  attention.plan({equal_sequences(1, 2, 0)}, stream);
  attention.run(keyless, stream);
  EXPECT_EQ(token_of(keyless.out, 1), 0);
  EXPECT_EQ(token_of(keyless.lse, 1), -INFINITY);
}

TEST_P(AttentionPlans, AxesOfLengthOneAreBroadcastWhateverTheirStrides) {
  Attention attention(small_spec, {}, device);
  AttentionTensors tensors = averaging(2, 3, 2, 9);
  tensors.lse = floats({2, 3, 4});
  tensors.bias = floats({1, 1, 1, 1});
  tensors.cache.v_scale.tensor = floats({1, 1});
  number_tokens(tensors.bias, 3);
  number_tokens(tensors.cache.v_scale.tensor, 1);
  std::ranges::fill(tensors.bias.strides, 1000);
  std::ranges::fill(tensors.cache.v_scale.tensor.strides, 1000);
  attention.plan({equal_sequences(2, 3, 9)}, stream);
  attention.run(tensors, stream);
  EXPECT_THAT(token_of(tensors.out, 5), is_mean(9, 18));
  EXPECT_NEAR(token_of(tensors.lse, 5), 3 + std::log(9), 1e-4);
}

INFER_DIST_TEST_ON(AttentionPlans, api_devices());

class AttentionCapture : public ApiTest {
 protected:
  // Sequence i has the pages from 8i on.
  void plan(Attention& attention, const std::vector<int32_t>& queries, const std::vector<int32_t>& keys) {
    std::vector<int32_t> pages(8 * keys.size());
    std::iota(pages.begin(), pages.end(), 0);
    attention.plan(
        {packed_sequences(queries, keys), dense_view(pages.data(), DType::int32, {std::ssize(keys), 8})},
        stream);
  }
};

TEST_P(AttentionCapture, AReplayFollowsTheLatestPlan) {
  Attention attention(paged_spec(16, {.right = 0}), {}, device);
  const AttentionTensors tensors = averaging(1, 100, 24, 16);
  attention.reserve({.queries = 100, .sequences = 3}, 24);
  attention.plan({}, stream);
  const auto replay = backend->capture([&] { attention.run(tensors, stream); });

  plan(attention, {90, 1, 9}, {100, 128, 9});
  replay();
  EXPECT_THAT(token_of(tensors.out, 0), is_mean(0, 11));
  EXPECT_THAT(token_of(tensors.out, 90), is_mean(128, 256));
  EXPECT_THAT(token_of(tensors.out, 99), is_mean(256, 265));

  // No item of the earlier, larger plan may survive and write the other rows.
  number_tokens(tensors.out, -9);
  plan(attention, {1}, {77});
  replay();
  replay();
  EXPECT_THAT(token_of(tensors.out, 0), is_mean(0, 77));
  EXPECT_EQ(token_of(tensors.out, 64), -8);
}

TEST_P(AttentionCapture, AReplayAppendsAtTheLengthsOnTheDevice) {
  Attention attention(small_spec, {}, device);
  AttentionTensors tensors = averaging(1, 1, 1, 64);
  tensors.cache.v = halves({1, 64, 2, 64});
  tensors.cache.lengths = integers({1}, {1});
  const AppendTensors token{halves({1, 1, 2, 64}), halves({1, 1, 2, 64}), tensors.cache};
  attention.plan({equal_sequences(1, 1, 64)}, stream);
  const auto replay = backend->capture([&] {
    attention.append(token, stream);
    attention.run(tensors, stream);
  });
  for (int32_t length = 1; length < 5; ++length) {
    backend->write(tensors.cache.lengths.data, &length, sizeof length);
    number_tokens(token.v, static_cast<float>(length) / 64);
    replay();
    EXPECT_THAT(token_of(tensors.out, 0), is_mean(1, length + 1));
  }
}

TEST_P(AttentionCapture, APlanBeyondTheCapturedRoomIsRefused) {
  const AttentionTensors tensors = averaging(1, 50, 24, 16);
  Attention attention(paged_spec(16), {}, device);
  attention.reserve({.queries = 10, .sequences = 2}, 9);
  plan(attention, {1}, {5});
  const auto replay = backend->capture([&] { attention.run(tensors, stream); });
  EXPECT_THAT([&] { plan(attention, {1, 1, 1}, {5, 5, 5}); },
              refused_with("3 sequences do not fit", "for 2"));
  EXPECT_THAT([&] { plan(attention, {11}, {11}); }, refused_with("11 queries do not fit"));
  EXPECT_THAT([&] { plan(attention, {1, 1}, {128, 17}); }, refused_with("10 pages do not fit"));
  EXPECT_THAT([&] { attention.reserve({.queries = 11}); }, refused_with("11 queries do not fit"));
  attention.reserve({.queries = 10});
  replay();
  EXPECT_THAT(token_of(tensors.out, 0), is_mean(0, 5));

  Attention decoding(paged_spec(16), {}, device);
  plan(decoding, {1, 1}, {5, 5});
  backend->capture([&] { decoding.run(tensors, stream); });
  EXPECT_NO_THROW(plan(decoding, {1, 1}, {128, 128}));  // the table's size counts as reserved
  std::vector<int32_t> wider(9);
  const TensorView wider_table = dense_view(wider.data(), DType::int32, {1, 9});
  EXPECT_THAT([&] { decoding.plan({equal_sequences(1, 1, 129), wider_table}, stream); },
              refused_with("9 pages of one sequence do not fit"));
  EXPECT_THAT([&] { plan(decoding, {2}, {5}); }, refused_with("captured for decoding only"));
}

TEST_P(AttentionCapture, APlanBeyondAnyCapturedTensorIsRefused) {
  Attention attention(paged_spec(16), {}, device);
  attention.reserve({.queries = 100, .sequences = 4}, 32);
  plan(attention, {1}, {5});
  const AttentionTensors few_rows = averaging(1, 4, 32, 16);
  AttentionTensors few_pages = averaging(1, 100, 9, 16);
  few_pages.bias = floats({1, 1, 1, 50});
  backend->capture([&] { attention.run(few_rows, stream); });
  backend->capture([&] { attention.run(few_pages, stream); });
  EXPECT_THAT([&] { plan(attention, {5}, {5}); }, refused_with("captured launch's q has 4 tokens"));
  EXPECT_THAT([&] { plan(attention, {1, 1}, {5, 17}); }, refused_with("captured launch's k has 9 pages"));
  EXPECT_THAT([&] { plan(attention, {1}, {51}); }, refused_with("captured launch's bias covers 50 keys"));
  EXPECT_THAT([&] { attention.plan({equal_sequences(1, 1, 5)}, stream); },
              refused_with("captured launch's page_table is missing"));
  EXPECT_NO_THROW(plan(attention, {3, 1}, {50, 16}));
}

TEST_P(AttentionCapture, PlanningCannotBeCaptured) {
  Attention attention(small_spec, {}, device);
  EXPECT_THAT([&] { backend->capture([&] { attention.plan({}, stream); }); },
              refused_with("stream is being captured"));
}

TEST_P(AttentionCapture, MemoryOnTheWrongSideIsRefused) {
  Attention attention(paged_spec(16), {}, device);
  const auto sequences = equal_sequences(1, 1, 5);
  EXPECT_THAT([&] { attention.plan({sequences, integers({1, 1}, {0})}, stream); },
              refused_with("page_table lies on a GPU"));
  plan(attention, {1}, {5});
  AttentionTensors tensors = averaging(1, 1, 1, 16);
  std::vector<uint16_t> on_host(256);
  tensors.q.data = on_host.data();
  EXPECT_THAT([&] { attention.run(tensors, stream); }, refused_with("q lies on the host"));
}

INFER_DIST_TEST_ON(AttentionCapture, std::vector{api_devices().back()});

}  // namespace
}  // namespace infer_dist::kernels
