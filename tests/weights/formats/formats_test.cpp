// What both kinds of checkpoint give back, and what that costs.

#include <sys/resource.h>

#include <fstream>
#include <random>
#include <set>

#include "tests/support/errors.h"
#include "tests/support/scratch_folder.h"
#include "tests/weights/test_checkpoint.h"
#include "weights/formats/convert.h"
#include "weights/hub/file_lock.h"
#include "weights/loader/parallel.h"

namespace infer_dist::weights {
namespace {

std::vector<TensorInfo> varied_tensors() {
  return {{"wide", DType::bfloat16, {200, 2100}},
          {"tall", DType::float32, {9000, 33}},
          {"experts", DType::float16, {3, 50, 1030}},
          {"very wide", DType::uint8, {2, 70001}},
          {"norm.weight", DType::float32, {77}},
          {"scalar", DType::int32, {}},
          {"no rows", DType::float16, {0, 5}},
          {"no columns", DType::float16, {5, 0}},
          {"a/b%2F", DType::uint8, {3}},
          {".", DType::uint8, {3}},
          {"", DType::uint8, {3}}};
}

void expect_same_blocks(const Checkpoint& actual, const TestCheckpoint& expected) {
  const std::vector<TensorInfo> tensors = expected.tensors();
  run_tasks_in_parallel(300, 3, [&](int64_t seed, int /*worker*/) {
    std::mt19937_64 random(seed);
    const auto range_in = [&](int64_t size) {
      const auto a = static_cast<int64_t>(random() % (size + 1));
      const auto b = static_cast<int64_t>(random() % (size + 1));
      return random() % 4 == 0 ? Range{0, size} : Range{std::min(a, b), std::max(a, b)};
    };
    const TensorInfo& tensor = tensors[seed % tensors.size()];
    const Range rows = range_in(tensor.rows());
    const Range columns = range_in(tensor.columns());
    EXPECT_TRUE(block_of(actual, tensor.name, rows, columns) ==
                block_of(expected, tensor.name, rows, columns))
        << "seed " << seed;
  });
}

TEST(Formats, SafetensorsGiveAnyBlock) {
  const ScratchFolder scratch;
  const TestCheckpoint source(varied_tensors());
  put_safetensors_folder(scratch.path(), source);
  const auto folder = open_checkpoint(scratch.path());
  expect_same_model(*folder, source);
  expect_same_blocks(*folder, source);
  EXPECT_EQ(folder->find("absent"), nullptr);
  EXPECT_EQ(folder->document("generation_config.json"), std::nullopt);
  EXPECT_THAT([&] { block_of(*folder, "wide", {0, 201}, {0, 1}); }, throws_naming("wide", "not inside"));
}

TEST(Formats, AnyShardCountGivesAnyBlockAndOneIdentity) {
  const ScratchFolder scratch;
  const TestCheckpoint source(varied_tensors());
  std::unique_ptr<Checkpoint> previous;
  for (const int shards : {1, 3, 17}) {
    const std::filesystem::path output = scratch / std::to_string(shards);
    convert_checkpoint(previous ? *previous : static_cast<const Checkpoint&>(source), output,
                       {.shards = shards});
    EXPECT_EQ(std::distance(std::filesystem::directory_iterator(output), {}), shards + 1);
    previous = open_checkpoint(shards == 3 ? output / "model.h5" : output);
    expect_same_model(*previous, source);
    expect_same_blocks(*previous, source);
  }
}

TEST(Formats, VersionOneStaysReadable) {
  const TestCheckpoint expected({{"strips", DType::uint8, {65, 1025}},
                                 {"brain", DType::bfloat16, {130, 6}},
                                 {"half", DType::float16, {2, 3, 4}},
                                 {"norm.weight", DType::float32, {5}},
                                 {"a/scalar", DType::int32, {}},
                                 {"empty", DType::float32, {0, 2}}});
  const auto fixture = open_checkpoint("tests/fixtures/checkpoint_v1");
  // The fixture's identity is stored and the other is computed, so this holds tiles and hashing fixed too.
  expect_same_model(*fixture, expected);
}

TEST(Formats, IdentityFollowsEveryByteNameShapeAndDocument) {
  const std::vector<TensorInfo> tensors = {{"a", DType::float16, {100, 1100}}};
  TestCheckpoint changed(tensors);
  changed.data.at("a")[123457] ^= 1;
  const std::set<std::string> identities = {TestCheckpoint(tensors).identity(),
                                            changed.identity(),
                                            TestCheckpoint({{"b", DType::float16, {100, 1100}}}).identity(),
                                            TestCheckpoint({{"a", DType::bfloat16, {100, 1100}}}).identity(),
                                            TestCheckpoint({{"a", DType::float16, {2, 50, 1100}}}).identity(),
                                            TestCheckpoint(tensors, {{"config.json", "{}"}}).identity(),
                                            TestCheckpoint(tensors, {{"config.json", "[]"}}).identity()};
  EXPECT_EQ(identities.size(), 7);
}

struct ReadCost {
  int64_t bytes = 0;
  int64_t calls = 0;
};

// As the kernel counts it. Zero where it does not.
ReadCost cost_of(const std::function<void()>& work) {
  const auto counters = [] {
    std::map<std::string, int64_t> values;
    std::ifstream stream("/proc/self/io");
    for (std::string name; stream >> name;) stream >> values[name];
    return ReadCost{values["rchar:"], values["syscr:"]};
  };
  const ReadCost before = counters();
  work();
  const ReadCost after = counters();
  return {after.bytes - before.bytes, after.calls - before.calls};
}

TEST(Formats, ARankReadsLittleMoreThanItsSliceInLongReads) {
  if (cost_of([] {}).calls == 0) GTEST_SKIP() << "this kernel does not count reads";
  const ScratchFolder scratch;
  const TestCheckpoint source({{"weight", DType::bfloat16, {2048, 4096}}});
  convert_checkpoint(source, scratch / "out", {.shards = 2});
  const auto expect_cost = [&](Range rows, Range columns, double allowance) {
    const auto checkpoint = open_checkpoint(scratch / "out");
    const ReadCost cost = cost_of([&] { block_of(*checkpoint, "weight", rows, columns); });
    const int64_t own = rows.size() * columns.size() * 2;
    EXPECT_GE(cost.bytes, own);
    EXPECT_LE(cost.bytes, allowance * own);
    EXPECT_LE(cost.calls, 64) << "HDF5's reads of metadata included";
  };
  expect_cost(even_part(2048, 8, 3), {0, 4096}, 1.02);
  expect_cost({0, 2048}, even_part(4096, 8, 3), 1.02);
  expect_cost(even_part(2048, 3, 1), {0, 4096}, 1.15);
  expect_cost({0, 2048}, even_part(4096, 3, 1), 1.52);
}

// Its 640 MiB are a hole, which takes no room. Returns the offset of the tensor's middle.
int64_t write_large_folder(const ScratchFolder& folder) {
  constexpr int64_t bytes = int64_t{640} << 20;
  const std::string header = safetensors_bytes(
      fmt::format(R"({{"w": {{"dtype": "F16", "shape": [81920, 4096], "data_offsets": [0, {}]}}}})", bytes),
      "");
  put_file(folder / "config.json", "{}");
  put_file(folder / "model.safetensors", header);
  File(folder / "model.safetensors", File::Mode::update).truncate(std::ssize(header) + bytes);
  return std::ssize(header) + bytes / 2;
}

TEST(Formats, EveryByteOfALargeFolderCountsForItsIdentity) {
  const ScratchFolder scratch;
  const int64_t middle = write_large_folder(scratch);
  const std::string identity = open_checkpoint(scratch.path())->identity();
  flip_byte(scratch / "model.safetensors", middle + 12345678);
  EXPECT_NE(open_checkpoint(scratch.path())->identity(), identity);
}

TEST(Formats, ALargeFolderKeepsTheIdentityThatRecordsOfVersionTwoHold) {
  const ScratchFolder scratch;
  flip_byte(scratch / "model.safetensors", write_large_folder(scratch));
  put_file(scratch / "added_tokens.json", "{}");  // which they did not cover
  EXPECT_EQ(open_checkpoint(scratch.path())->identity_in_record_v2(), "a7c824e6b8bb39c2dbc91fe103132499");
}

TEST(Formats, AFingerprintTellsCopiesApartWithoutReadingThem) {
  const ScratchFolder scratch;
  const ScratchFolder copy;
  write_large_folder(scratch);
  write_large_folder(copy);
  std::string fingerprint;
  EXPECT_LT(cost_of([&] { fingerprint = open_checkpoint(scratch.path())->fingerprint(); }).bytes, 1 << 20);
  EXPECT_EQ(open_checkpoint(scratch.path())->fingerprint(), fingerprint);
  EXPECT_NE(open_checkpoint(copy.path())->fingerprint(), fingerprint);
}

TEST(Formats, HundredsOfShardsNeedFewDescriptors) {
  const ScratchFolder scratch;
  const TestCheckpoint source({{"weight", DType::uint8, {int64_t{64} * 200, 4}}});
  rlimit usual{};
  ASSERT_EQ(getrlimit(RLIMIT_NOFILE, &usual), 0);
  const rlimit tight{48, usual.rlim_max};
  ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &tight), 0);
  EXPECT_NO_THROW({
    convert_checkpoint(source, scratch / "out", {.shards = 200});
    expect_same_model(*open_checkpoint(scratch / "out"), source);
  });
  ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &usual), 0);
}

TEST(Formats, ReadingTakesNoLocks) {
  const ScratchFolder scratch;
  const TestCheckpoint source({{"weight", DType::float32, {4, 4}}});
  convert_checkpoint(source, scratch / "out", {});
  // With these held, any lock that HDF5 asked for would be refused.
  std::vector<File> held;
  for (const auto& entry : std::filesystem::directory_iterator(scratch / "out")) {
    ASSERT_EQ(try_lock_file(held.emplace_back(entry.path(), File::Mode::read)), LockResult::held);
    std::filesystem::permissions(entry.path(), std::filesystem::perms::owner_read);
  }
  expect_same_model(*open_checkpoint(scratch / "out"), source);
}

TEST(Formats, DocumentsOpenWithoutTensors) {
  const ScratchFolder scratch;
  const TestCheckpoint source({{"weight", DType::float32, {4, 4}}});
  put_safetensors_folder(scratch / "folder", source);
  convert_checkpoint(source, scratch / "hdf5", {});
  std::filesystem::remove(scratch / "folder/model.safetensors");
  std::filesystem::remove(scratch / "hdf5/shard-00001-of-00001.h5");
  for (const char* name : {"folder", "hdf5", "hdf5/model.h5"}) {
    const auto checkpoint = open_documents_only(scratch / name);
    EXPECT_EQ(checkpoint->documents(), source.documents());
    EXPECT_TRUE(checkpoint->tensors().empty());
  }
  put_file(scratch / "8b.json", "{}");
  EXPECT_EQ(open_documents_only(scratch / "8b.json")->documents(), (Documents{{"config.json", "{}"}}));
  EXPECT_THAT([&] { open_documents_only(scratch.path()); }, throws_naming<InputError>("config.json"));
}

TEST(Formats, WhatIsNoCheckpointIsExplained) {
  const auto expect_refusal = [](const std::string& file, const std::string& opened,
                                 const std::string& words) {
    const ScratchFolder scratch;
    put_file(scratch / "config.json", "{}");
    put_file(scratch / file, "version https://git-lfs.github.com/spec/v1\n");
    EXPECT_THAT([&] { open_checkpoint(scratch / opened); }, throws_naming<InputError>(scratch.path(), words));
  };
  expect_refusal("pytorch_model.bin", "", "pytorch_model.bin");
  expect_refusal("model.Q4.gguf", "", "GGUF files are not supported");
  expect_refusal("model.Q4.gguf", "model.Q4.gguf", "GGUF files are not supported");
  expect_refusal("model.safetensors", "", "git lfs pull");
  expect_refusal("model.safetensors", "model.safetensors", "name the model's folder");
  expect_refusal("model-00001-of-00002.safetensors", "", "model.safetensors.index.json");
  expect_refusal("shard-00001-of-00001.h5", "", "model.h5 is missing");
  expect_refusal("model.h5", "", "signature");
  expect_refusal("README.md", "", "holds no weights");
  expect_refusal("README.md", "absent", "No such file");
}

}  // namespace
}  // namespace infer_dist::weights
