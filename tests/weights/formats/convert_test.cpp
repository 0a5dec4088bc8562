#include "weights/formats/convert.h"

#include <sys/resource.h>

#include <algorithm>
#include <csignal>
#include <thread>

#include "tests/support/errors.h"
#include "tests/support/scratch_folder.h"
#include "tests/weights/test_checkpoint.h"
#include "weights/formats/index.h"

namespace infer_dist::weights {
namespace {

class Convert : public testing::Test {
 protected:
  auto converting(const ConvertOptions& options) const {
    return [this, options] { convert_checkpoint(source, output, options); };
  }

  void expect_only_output_with(const TestCheckpoint& model) const {
    EXPECT_EQ(std::distance(std::filesystem::directory_iterator(scratch.path()), {}), 1);
    expect_same_model(*open_checkpoint(output), model);
  }

  ScratchFolder scratch;
  std::filesystem::path output = scratch / "out";
  TestCheckpoint source{{{"a", DType::float32, {256, 8}}, {"b", DType::bfloat16, {256, 16}}}};
  TestCheckpoint older{{{"old", DType::float32, {4, 4}}}};
};

TEST_F(Convert, ShardsAreNearlyEqual) {
  const std::vector<TensorInfo> tensors = {{"embedding", DType::bfloat16, {128256, 4096}},
                                           {"norm", DType::float32, {4096}},
                                           {"up", DType::bfloat16, {14336, 4096}}};
  std::vector<int64_t> sizes(7);
  for (const IndexedTensor& tensor : plan_index(tensors, 7).tensors) {
    for (const TensorPart& part : tensor.parts) {
      sizes.at(part.shard) += part.rows.size() * tensor.info.columns() * size_of(tensor.info.dtype);
    }
  }
  EXPECT_LE(std::ranges::max(sizes) - std::ranges::min(sizes), 2 * 64 * 4096 * 2);
}

TEST_F(Convert, TheSameSourceGivesTheSameFiles) {
  convert_checkpoint(source, output, {.threads = 1});
  std::this_thread::sleep_for(std::chrono::seconds(1));  // HDF5 stores times in seconds
  convert_checkpoint(source, scratch / "again/and/again/", {.threads = 3});
  for (const auto& entry : std::filesystem::directory_iterator(output)) {
    EXPECT_TRUE(read_file(entry) == read_file(scratch / "again/and/again" / entry.path().filename()));
  }
}

TEST_F(Convert, ACheckpointIsReplacedOnlyWhenAsked) {
  std::filesystem::create_directory(output);
  convert_checkpoint(older, output, {.shards = 3});
  EXPECT_THAT(converting({}), throws_naming<InputError>(output, "--overwrite"));
  expect_only_output_with(older);
  put_file(output / "model.h5", "damaged");
  converting({.overwrite = true})();
  expect_only_output_with(source);
  EXPECT_FALSE(exists(output / "shard-00001-of-00003.h5"));
}

TEST_F(Convert, NothingElseIsEverReplaced) {
  put_file(output, "a file");
  EXPECT_THAT(converting({.overwrite = true}), throws_naming<InputError>(output, "not a folder"));
  std::filesystem::remove(output);

  put_file(output / "model.h5", "another program's");
  EXPECT_THAT(converting({.overwrite = true}), throws_naming<InputError>("not an infer_dist checkpoint"));
  std::filesystem::remove_all(output);

  convert_checkpoint(older, output, {});
  std::filesystem::create_symlink("out", scratch / "link");
  EXPECT_THAT(
      [&] {
        convert_checkpoint(*open_checkpoint(output / "model.h5"), scratch / "link", {.overwrite = true});
      },
      throws_naming<InputError>("the source itself"));
  std::filesystem::remove(scratch / "link");

  source.before_read = [&] { put_file(output / "notes.txt", "written during the conversion"); };
  EXPECT_THAT(converting({.overwrite = true}), throws_naming<InputError>("notes.txt"));
  expect_only_output_with(older);
}

TEST_F(Convert, BadRequestsChangeNothing) {
  EXPECT_THAT(converting({.shards = -1}), throws_naming<InputError>("shards", "-1"));
  EXPECT_THAT(converting({.shards = 5000}), throws_naming<InputError>("shards", "4096"));
  EXPECT_THAT([&] { convert_checkpoint(TestCheckpoint({}), output, {}); },
              throws_naming<InputError>("no tensors"));
  EXPECT_TRUE(is_empty(scratch.path()));
  put_file(output, "a file");
  EXPECT_THAT([&] { convert_checkpoint(source, output / "inside", {}); },
              throws_naming<InputError>("cannot create", "Not a directory"));
}

TEST_F(Convert, ASecondConversionToTheSameFolderIsRefused) {
  source.before_read = [&] {
    EXPECT_THAT([&] { convert_checkpoint(older, output, {}); },
                throws_naming<InputError>("another conversion"));
  };
  converting({.threads = 1})();
  source.before_read = nullptr;
  expect_only_output_with(source);
}

TEST_F(Convert, AKillLeavesTheOldCheckpointAndARerunCleansUp) {
  convert_checkpoint(older, output, {});
  source.before_read = [reads = 0]() mutable {
    if (++reads == 3) static_cast<void>(std::raise(SIGKILL));
  };
  EXPECT_EXIT(converting({.shards = 4, .overwrite = true, .threads = 1})(), testing::KilledBySignal(SIGKILL),
              "");
  EXPECT_TRUE(exists(scratch / ".out.converting"));
  expect_same_model(*open_checkpoint(output), older);

  source.before_read = nullptr;
  converting({.overwrite = true})();
  expect_only_output_with(source);
}

// A limit on the size of files makes writes fail as a full disk does.
TEST_F(Convert, AFailedWriteLeavesTheOldCheckpoint) {
  convert_checkpoint(older, output, {});
  const TestCheckpoint wordy(source.tensors(), {{"config.json", std::string(40000, ' ')}});
  rlimit usual{};
  ASSERT_EQ(getrlimit(RLIMIT_FSIZE, &usual), 0);
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  for (const rlim_t bytes : {10, 1000, 10000, 30000, 42100}) {
    const rlimit tight{bytes, usual.rlim_max};
    std::string message;
    ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &tight), 0);
    try {
      convert_checkpoint(wordy, output, {.overwrite = true});
    } catch (const Error& error) {
      message = error.what();
    }
    ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &usual), 0);
    EXPECT_THAT(message, testing::ContainsRegex("^cannot write .*h5.*: File too large$")) << bytes;
    expect_only_output_with(older);
  }
  static_cast<void>(std::signal(SIGXFSZ, handler));
  converting({.overwrite = true})();
  expect_only_output_with(source);
}

}  // namespace
}  // namespace infer_dist::weights
