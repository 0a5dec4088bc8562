#include <sys/stat.h>

#include "tests/support/errors.h"
#include "tests/support/scratch_folder.h"
#include "tests/weights/test_checkpoint.h"
#include "weights/formats/convert.h"

namespace infer_dist::weights {
namespace {

class Safetensors : public testing::Test {
 protected:
  Safetensors() { put_file(scratch / "config.json", "{}"); }

  static std::string entry(std::string_view name, std::string_view type, std::string_view shape,
                           std::string_view offsets) {
    return fmt::format(R"("{}": {{"dtype": "{}", "shape": {}, "data_offsets": {}}})", name, type, shape,
                       offsets);
  }

  void put_tensors(const std::string& file, const std::string& entries, const std::string& data) const {
    put_file(scratch / file, safetensors_bytes("{" + entries + "}", data));
  }

  void put_index(const std::string& places) const {
    put_file(scratch / "model.safetensors.index.json", R"({"weight_map": {)" + places + "}}");
  }

  auto opening() const {
    return [this] { open_checkpoint(scratch.path()); };
  }

  ScratchFolder scratch;
};

TEST_F(Safetensors, AnIndexJoinsFiles) {
  put_tensors("one", entry("a", "U8", "[2]", "[0, 2]") + "," + entry("unlisted", "U8", "[1]", "[2, 3]"),
              "abc");
  put_tensors("two", entry("b", "U8", "[2]", "[0, 2]"), "de");
  put_index(R"("a": "one", "b": "two")");
  EXPECT_EQ(all_data_of(*open_checkpoint(scratch.path())),
            (std::map<std::string, std::string>{{"a", "ab"}, {"b", "de"}}));

  put_index(R"("a": "one", "b": "one")");
  EXPECT_THAT(opening(), throws_naming<InputError>(scratch / "one", "lacks tensor \"b\""));
  put_index(R"("a": "one", "b": "three")");
  EXPECT_THAT(opening(), throws_naming<InputError>(scratch / "three", "\"b\"", "missing"));
}

TEST_F(Safetensors, AnIndexCannotLeaveItsFolder) {
  for (const std::string place : {R"("../x")", R"("/x")", R"("..")", R"("")", R"("x\u0000")", "7"}) {
    put_index(R"("a": )" + place);
    EXPECT_THAT(opening(), throws_naming<InputError>("index.json", "\"a\"", "same folder")) << place;
  }
}

TEST_F(Safetensors, OtherTypesMatterOnlyWhenAskedFor) {
  put_tensors("model.safetensors",
              entry("mask", "BOOL", "[2]", "[0, 2]") + "," + entry("w", "F16", "[1]", "[2, 4]"), "abcd");
  const auto folder = open_checkpoint(scratch.path());
  EXPECT_THAT([&] { folder->find("mask"); }, throws_naming<InputError>("mask", "BOOL", "not supported"));
  convert_checkpoint(*folder, scratch / "out", {});
  EXPECT_EQ(all_data_of(*open_checkpoint(scratch / "out")),
            (std::map<std::string, std::string>{{"w", "cd"}}));
}

TEST_F(Safetensors, BadHeadersAreRefusedWithTheirCause) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {entry("w", "F32", "[3]", "[0, 12]"), "cut short at byte"},
      {entry("w", "F32", "[3]", "[0, 8]"), "needs 12"},
      {entry("w", "F32", "[1]", "[0, 4]"), "4 bytes follow"},
      {entry("w", "F32", "[1]", "[4, 8]"), "gap"},
      {entry("v", "F32", "[2]", "[0, 8]") + "," + entry("w", "F32", "[2]", "[0, 8]"), "overlaps"},
      {entry("w", "F32", "[4294967296, 4294967296]", "[0, 0]"), "too large"},
      {entry("w", "F32", "[-2]", "[0, 8]"), "shape[0] must be an integer"},
      {entry("w", "F32", "[2]", "[0, 18446744073709551615]"), "data_offsets[1] must be an integer"},
      {entry("w", "F32", "[2]", "[8, 0]"), "not a range"},
      {R"("w": 3)", "must be an object"},
      {R"("w": )" + std::string(100000, '['), "nested"},
      {"w", "valid JSON"}};
  for (const auto& [entries, cause] : cases) {
    put_tensors("model.safetensors", entries, "12345678");
    EXPECT_THAT(opening(), throws_naming<InputError>(scratch / "model.safetensors", cause));
  }
}

TEST_F(Safetensors, EveryTruncationIsRefused) {
  const std::string whole = safetensors_bytes("{" + entry("w", "F32", "[2]", "[0, 8]") + "}", "12345678");
  for (size_t size = 0; size < whole.size(); ++size) {
    put_file(scratch / "model.safetensors", whole.substr(0, size));
    EXPECT_THAT(opening(),
                throws_naming<InputError>("model.safetensors", size + 8 < whole.size() ? "bytes" : "\"w\""));
  }
}

TEST_F(Safetensors, APipeOrABrokenLinkIsRefused) {
  ASSERT_EQ(mkfifo((scratch / "model.safetensors").c_str(), 0600), 0);
  EXPECT_THAT(opening(), throws_naming<InputError>("model.safetensors", "not a regular file"));
  std::filesystem::create_symlink("gone", scratch / "tokenizer.json");
  EXPECT_THAT(opening(), throws_naming<InputError>("tokenizer.json", "No such file"));
}

}  // namespace
}  // namespace infer_dist::weights
