#include "weights/loader/loader.h"

#include <atomic>
#include <cmath>
#include <cstring>
#include <numeric>
#include <random>
#include <thread>

#include "tests/support/errors.h"
#include "tests/weights/test_checkpoint.h"

namespace infer_dist::weights {
namespace {

// Hands out dirty buffers, and counts.
class CountingMemory final : public Memory {
 public:
  Buffer allocate(int64_t bytes) override {
    Buffer buffer(new std::byte[bytes], [](const std::byte* data) { delete[] data; });
    std::memset(buffer.get(), 0x5a, bytes);
    return buffer;
  }
  Buffer allocate_staging(int64_t bytes) override {
    staging_bytes += bytes;
    return allocate(bytes);
  }
  void write(void* device, const void* host, int64_t bytes) override { std::memcpy(device, host, bytes); }
  void read(void* host, const void* device, int64_t bytes) override { std::memcpy(host, device, bytes); }

  std::atomic<int64_t> staging_bytes = 0;
};

class Loader : public testing::Test {
 protected:
  std::vector<std::string> load(const WeightSource& source, const std::vector<WeightSpec>& specs,
                                int threads) {
    std::vector<std::string> weights(specs.size());
    std::vector<WeightTarget> targets;
    for (size_t i = 0; i < specs.size(); ++i) {
      weights[i].assign(specs[i].bytes(), '?');
      targets.push_back({specs[i], weights[i].data()});
    }
    Progress progress("Loading", nullptr);
    WeightLoading(source, targets, memory, threads, progress).finish();
    return weights;
  }

  static WeightSpec whole(const TensorInfo& tensor, DType dtype) {
    return {dtype,
            tensor.rows(),
            tensor.columns(),
            {{tensor.name, tensor.shape, {0, tensor.rows()}, {0, tensor.columns()}}}};
  }

  // Element by element, as the header of WeightSpec describes it.
  static std::string assemble(const TestCheckpoint& source, const WeightSpec& spec) {
    std::string weight(spec.bytes(), '\0');
    for (const WeightPiece& piece : spec.pieces) {
      const TensorInfo& tensor = *source.find(piece.tensor);
      const char* stored = source.data.at(piece.tensor).data();
      for (int64_t i = 0; i < piece.rows.size(); ++i) {
        for (int64_t j = 0; j < piece.columns.size(); ++j) {
          const int64_t from = (piece.rows.begin + i) * tensor.columns() + piece.columns.begin + j;
          const int64_t to = (piece.to_row + (piece.transposed ? j : i)) * spec.columns + piece.to_column +
                             (piece.transposed ? i : j);
          convert_elements(stored + from * size_of(tensor.dtype), tensor.dtype,
                           &weight[to * size_of(spec.dtype)], spec.dtype, 1);
        }
      }
    }
    return weight;
  }

  CountingMemory memory;
};

TEST_F(Loader, PutsRandomWeightsTogether) {
  std::mt19937 random(1);
  const auto below = [&](int64_t limit) { return static_cast<int64_t>(random() % limit); };
  const std::vector<TensorInfo> tensors = {
      {"a", DType::float32, {40, 50}}, {"b", DType::float16, {2, 20, 50}}, {"c", DType::bfloat16, {40, 50}}};
  TestCheckpoint source(tensors);
  for (const TensorInfo& tensor : tensors) {
    std::vector<float> values(2000);
    for (float& value : values) value = static_cast<float>(below(100000) - 50000) / 77;
    source.set_floats(tensor.name, values);
  }

  std::vector<WeightSpec> specs(300);
  for (WeightSpec& spec : specs) {
    spec.dtype = tensors[below(3)].dtype;
    const bool stacked = below(2) == 0;  // else side by side
    for (int64_t pieces = below(4); pieces > 0; --pieces) {
      const TensorInfo& tensor = tensors[below(3)];
      const WeightPiece& piece =
          spec.pieces.emplace_back(WeightPiece{tensor.name,
                                               tensor.shape,
                                               {below(21), 20 + below(21)},
                                               {below(26), 25 + below(26)},
                                               below(2) == 0,
                                               (stacked ? spec.rows : 0) + below(3) / 2,
                                               (stacked ? 0 : spec.columns) + below(3) / 2});
      spec.rows = std::max(spec.rows, piece.to_row + (piece.transposed ? piece.columns : piece.rows).size());
      spec.columns =
          std::max(spec.columns, piece.to_column + (piece.transposed ? piece.rows : piece.columns).size());
    }
    spec.rows += below(2);
  }
  const std::vector<std::string> weights = load(source, specs, 3);
  for (size_t i = 0; i < specs.size(); ++i) EXPECT_TRUE(weights[i] == assemble(source, specs[i])) << i;
  EXPECT_LT(memory.staging_bytes, 1 << 20);
}

TEST_F(Loader, PiecesCrossBandsAndStagingIsBounded) {
  const TestCheckpoint source({{"a", DType::float32, {700, 9}}, {"b", DType::float32, {9, 700}}});
  const WeightSpec spec{
      DType::float32,
      1500,
      8192,
      {{"a", {700, 9}, {3, 700}, {1, 9}, false, 100, 5}, {"b", {9, 700}, {1, 9}, {2, 699}, true, 650, 8000}}};
  EXPECT_TRUE(load(source, {spec}, 2).front() == assemble(source, spec));
  EXPECT_LE(memory.staging_bytes, 16 << 20);
}

TEST_F(Loader, NamesWhatTheSourceLacks) {
  const TestCheckpoint source({{"w", DType::float32, {4, 6}}, {"ids", DType::int32, {4}}});
  const auto expect_refusal = [&](const TensorInfo& wanted, const std::string& cause) {
    const std::vector specs = {whole(wanted, DType::float32)};
    const auto refusal = throws_naming<InputError>("test source", '"' + wanted.name + '"', cause);
    EXPECT_THAT([&] { check_weights(source, specs); }, refusal);
    EXPECT_THAT([&] { load(source, specs, 1); }, refusal);
  };
  expect_refusal({"absent", DType::float32, {4}}, "has no tensor");
  expect_refusal({"w", DType::float32, {6, 4}}, "shape [4, 6], and the config calls for [6, 4]");
  expect_refusal({"ids", DType::float32, {4}}, "int32");

  WeightSpec spilling = whole(*source.find("w"), DType::float32);
  spilling.pieces.front().to_column = 1;
  EXPECT_THAT([&] { load(source, {spilling}, 1); }, throws_naming("does not fit"));
}

TEST_F(Loader, RefusesWhatOverflowsFloat16) {
  for (const DType stored : {DType::float32, DType::bfloat16}) {
    const TensorInfo tensor{"w", stored, {3}};
    TestCheckpoint source({tensor});
    source.set_floats("w", {65280, -INFINITY, NAN});
    EXPECT_EQ(load(source, {whole(tensor, DType::float16)}, 1).front().substr(0, 4),
              std::string("\xf8\x7b\0\xfc", 4));
    source.set_floats("w", {1, -65536, 1});
    EXPECT_THAT([&] { load(source, {whole(tensor, DType::float16)}, 1); },
                throws_naming<InputError>("\"w\"", "-65536", "float16"));
    EXPECT_NO_THROW(load(source, {whole(tensor, DType::bfloat16)}, 1));
  }
}

TEST_F(Loader, AnErrorEndsTheLoad) {
  const TensorInfo tensor{"w", DType::float32, {2}};
  TestCheckpoint source({tensor});
  std::atomic<int> reads = 0;
  source.before_read = [&] {
    if (++reads > 10) throw InputError("the disk broke");
  };
  EXPECT_THAT([&] { load(source, std::vector(1000, whole(tensor, DType::float32)), 4); },
              throws_naming<InputError>("\"w\"", "the disk broke"));
  EXPECT_LE(reads, 14);
}

TEST_F(Loader, GoesOnBesideItsCallerWhoMayAbandonIt) {
  const TensorInfo tensor{"w", DType::float32, {2}};
  TestCheckpoint source({tensor});
  std::atomic<int> reads = 0;
  source.before_read = [&] {
    ++reads;
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  };
  std::array<float, 2> weight{};
  const std::vector<WeightTarget> targets(20000, {whole(tensor, DType::float32), weight.data()});
  Progress progress("Loading", nullptr);
  {
    const WeightLoading loading(source, targets, memory, 1, progress);
    while (reads == 0) std::this_thread::yield();
  }
  EXPECT_LT(reads, std::ssize(targets));
}

TEST_F(Loader, GivesEachBlockOfAShardItsStoredScale) {
  const TensorInfo tensor{"w", DType::float8_e4m3, {2, 130, 300}};
  // Rows 127 to 130 end one block, fill the next and begin the second matrix. The columns begin inside a
  // block.
  const WeightSpec spec{DType::float32,
                        5,
                        3,
                        {{"w", tensor.shape, {127, 131}, {200, 300}, false, 1, 72}},
                        QuantScheme{.group = 128},
                        true};
  const auto scales_from = [&](const std::vector<int64_t>& shape) {
    TestCheckpoint source({tensor, {"w_scale", DType::float16, shape}});
    std::vector<float> values(source.find("w_scale")->bytes() / 2);
    std::iota(values.begin(), values.end(), 1.F);
    source.set_floats("w_scale", values);
    values.resize(15);
    load(source, {spec}, 1)[0].copy(reinterpret_cast<char*>(values.data()), spec.bytes());
    return values;
  };
  EXPECT_EQ(scales_from({2, 2, 3}), (std::vector<float>{0, 0, 0, 2, 3, 0, 5, 6, 0, 5, 6, 0, 8, 9, 0}));
  EXPECT_EQ(scales_from({2, 130, 1}),
            (std::vector<float>{0, 0, 0, 128, 128, 0, 129, 129, 0, 130, 130, 0, 131, 131, 0}));
  EXPECT_EQ(scales_from({}), (std::vector<float>{0, 0, 0, 1, 1, 0, 1, 1, 0, 1, 1, 0, 1, 1, 0}));
  for (const std::vector<int64_t>& shape : {std::vector<int64_t>{2, 2, 4}, {3, 2, 3}, {260, 1}, {2, 0, 3}})
    EXPECT_THAT([&] { scales_from(shape); }, throws_naming<InputError>("w_scale", "gives no scales"));
}

}  // namespace
}  // namespace infer_dist::weights
