// A damaged HDF5 checkpoint gives one InputError, and never wrong data.

#include "tests/support/errors.h"
#include "tests/support/scratch_folder.h"
#include "tests/weights/test_checkpoint.h"
#include "weights/formats/convert.h"
#include "weights/formats/model_file.h"

// HDF5 1.10 itself leaks a few hundred bytes for each object header that fails its checksum.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming): LeakSanitizer's name for this
extern "C" const char* __lsan_default_suppressions() { return "leak:libhdf5"; }

namespace infer_dist::weights {
namespace {

class Damage : public testing::Test {
 protected:
  Damage() { convert_checkpoint(source, folder, {.shards = 2}); }

  auto reading() const {
    return [this] { all_data_of(*open_checkpoint(folder)); };
  }

  // Flips a bit in one byte after another. Returns how many flips were reported.
  int64_t sweep(const std::filesystem::path& file, const std::string& named_too) const {
    int64_t reported = 0;
    const std::string intact = read_file(file);
    const std::string identity = source.identity();
    for (int64_t offset = 0; offset < std::ssize(intact); offset += 3) {
      flip_byte(file, offset);
      try {
        const auto checkpoint = open_checkpoint(folder);
        EXPECT_TRUE(all_data_of(*checkpoint) == source.data &&
                    checkpoint->documents() == source.documents() && checkpoint->identity() == identity)
            << "byte " << offset;
      } catch (const InputError& error) {
        EXPECT_THAT(error.what(), testing::AllOf(testing::HasSubstr(file), testing::HasSubstr(named_too)));
        ++reported;
      }
      flip_byte(file, offset);
    }
    return reported;
  }

  ScratchFolder scratch;
  TestCheckpoint source{{{"early", DType::bfloat16, {128, 2}}, {"later!", DType::bfloat16, {128, 2}}}};
  std::filesystem::path folder = scratch / "out";
  std::filesystem::path model = folder / "model.h5";
  std::filesystem::path first = folder / "shard-00001-of-00002.h5";
  std::filesystem::path second = folder / "shard-00002-of-00002.h5";
};

TEST_F(Damage, AFlippedBitAnywhereIsReportedOrHarmless) {
  testing::internal::CaptureStderr();
  EXPECT_GT(sweep(second, "\"later!\""), 300);
  EXPECT_GT(sweep(model, ""), 300);
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
}

TEST_F(Damage, OnlyTheDamagedTileIsRefused) {
  flip_byte(second, static_cast<int64_t>(read_file(second).find(source.data.at("later!"))) + 300);
  const auto checkpoint = open_checkpoint(folder);
  EXPECT_EQ(block_of(*checkpoint, "later!", {0, 64}, {0, 2}), block_of(source, "later!", {0, 64}, {0, 2}));
  EXPECT_THAT([&] { block_of(*checkpoint, "later!", {127, 128}, {1, 2}); },
              throws_naming<InputError>(second, "\"later!\"", "rows 64 to 127"));
}

TEST_F(Damage, TruncatedFiles) {
  for (const std::filesystem::path& file : {second, model}) {
    for (auto size = static_cast<int64_t>(file_size(file)) - 1; size >= 0; size -= 97) {
      File(file, File::Mode::update).truncate(size);
      EXPECT_THAT(reading(), throws_naming<InputError>(file, file == model ? "" : "\"later!\"")) << size;
    }
  }
}

TEST_F(Damage, AMissingShardIsFoundOnOpening) {
  std::filesystem::remove(second);
  EXPECT_THAT([&] { open_checkpoint(folder); }, throws_naming<InputError>(second, "\"later!\"", "missing"));
}

TEST_F(Damage, SwappedShards) {
  std::filesystem::rename(first, scratch / "aside");
  std::filesystem::rename(second, first);
  std::filesystem::rename(scratch / "aside", second);
  EXPECT_THAT(reading(), throws_naming<InputError>(first, "\"early\""));
}

TEST_F(Damage, AShardOfAnotherModel) {
  TestCheckpoint tuned(source.tensors());
  tuned.data.at("later!")[5] ^= 1;
  convert_checkpoint(tuned, scratch / "tuned", {.shards = 2});
  std::filesystem::rename(scratch / "tuned" / second.filename(), second);
  EXPECT_THAT(reading(), throws_naming<InputError>(second, "\"later!\"", "another checkpoint"));

  convert_checkpoint(TestCheckpoint({{"early", DType::bfloat16, {256, 3}}}), scratch / "wider",
                     {.shards = 2});
  std::filesystem::rename(scratch / "wider" / first.filename(), first);
  EXPECT_THAT(reading(), throws_naming<InputError>(first, "\"early\"", "[128, 3]", "[128, 2]"));
}

TEST_F(Damage, ANewerVersionOrAnotherProgramsFile) {
  std::filesystem::remove(model);
  Hdf5File::create(model, 0).close();
  EXPECT_THAT(reading(), throws_naming<InputError>(model, "not an infer_dist checkpoint"));

  std::filesystem::remove(model);
  Hdf5File newer = Hdf5File::create(model, 0);
  newer.set_attribute("format", "infer_dist checkpoint");
  newer.set_attribute("format_version", 2);
  newer.close();
  EXPECT_THAT(reading(), throws_naming<InputError>(model, "version 2", "newer infer_dist"));
}

TEST_F(Damage, AnIndexThatMakesNoSenseIsRefused) {
  const std::string valid = serialize_index(read_model_file(model).index);
  const auto edited = [&](const std::string& from, const std::string& to) {
    return std::string(valid).replace(valid.find(from), from.size(), to);
  };
  const std::vector<std::array<std::string, 3>> cases = {
      {"\"shards\":2", "\"shards\":0", "0 shards"},
      {"\"shard\":1", "\"shard\":2", "shard 2 of 2"},
      {"\"rows\":[0,128]", "\"rows\":[64,128]", "follow each other"},
      {"\"rows\":[0,128]", "\"rows\":[0,192]", "add up"},
      {"\"tile\":[64,2]", "\"tile\":[64,0]", "tiles"},
      {"\"tile\":[64,2]", "\"tile\":[4294967296,4294967296]", "tiles"},
      {"\"shape\":[128,2]", "\"shape\":[128,4294967296]", "too many tiles"},
      {"\"shape\":[128,2]", "\"shape\":[4294967296,4294967296]", "too large"},
      {"later!", "early", "twice"},
      {R"("identity":")", R"("identity":"x)", "identity"}};
  for (const auto& edit : cases) {
    EXPECT_THAT([&] { parse_index(edited(edit[0], edit[1])); }, throws_naming<InputError>(edit[2]));
  }
  // A later release may add types and fields.
  const CheckpointIndex later = parse_index(edited("\"bfloat16\"", R"("float8_e5m2","new":1)"));
  EXPECT_EQ(later.tensors.at(0).unsupported_type, "float8_e5m2");
  EXPECT_EQ(later.tensors.at(1).first_checksum, 2);
}

}  // namespace
}  // namespace infer_dist::weights
