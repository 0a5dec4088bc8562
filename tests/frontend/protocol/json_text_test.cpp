#include "frontend/protocol/json_text.h"

#include <bit>
#include <cmath>
#include <random>

#include "frontend/job/id_set.h"
#include "frontend/protocol/fields.h"
#include "tests/frontend/job/job_fixture.h"

namespace infer_dist::frontend {
namespace {

TEST(JsonText, AnyBytesBecomeAStringThatReadsBack) {
  std::mt19937 random(1);
  const std::vector<std::string> pieces = {"\"", "\\", "\n", "\r", "é", "€", "\u2028", "\u0085", "😀", "a"};
  for (int round = 0; round < 2000; ++round) {
    std::string text;
    for (size_t left = random() % 8; left > 0; --left) {
      text +=
          random() % 3 == 0 ? std::string(1, static_cast<char>(random())) : pieces[random() % pieces.size()];
    }
    std::string json;
    append_json_string(json, text);
    ASSERT_EQ(Json::parse(json), text::repair_utf8(text));
    ASSERT_EQ(json.find("\u2028"), std::string::npos);
  }
}

TEST(JsonText, FloatsReadBackWithTheSameBits) {
  std::mt19937 random(2);
  std::vector<float> values = {0.0F, -0.0F, -2.0F, -1e-10F, -1e20F};
  for (int round = 0; round < 5000; ++round)
    values.push_back(std::bit_cast<float>(static_cast<uint32_t>(random())));
  for (const float value : values) {
    if (!std::isfinite(value)) continue;
    std::string json;
    append_json_float(json, value);
    const Json read = Json::parse(json);
    ASSERT_TRUE(read.is_number_float()) << json;
    ASSERT_EQ(std::bit_cast<uint32_t>(read.get<float>()), std::bit_cast<uint32_t>(value)) << json;
  }
}

TEST(JsonText, FindsMembersAsAParserDoes) {
  const auto member = [](std::string_view object) {
    return json_member(object, "key", unescape_json_string);
  };
  EXPECT_EQ(member(R"({"a": {"key": 1}, "b": "\"key\": 2,", "key" : [3, {"c": "}"}] , "d": 4})"),
            R"([3, {"c": "}"}])");
  EXPECT_EQ(member(R"({"key": 1, "k\u0065y": "\\"})"), R"("\\")");
  EXPECT_EQ(member(R"({"a": "key", "keys": 1})"), "");
  EXPECT_EQ(member(R"({"key": 5, "torn": "\)"), "5");
}

TEST(JsonText, SpacesInStringsAreText) {
  EXPECT_EQ(compact_json("{ \"a b\" :\r[1,\t2] }"), R"({"a b":[1,2]})");
}

TEST(IdSet, KnowsEveryIdAsItGrows) {
  IdSet ids;
  for (int id = 0; id < 5000; ++id) ASSERT_TRUE(ids.insert(std::to_string(id)));
  for (int id = 0; id < 5000; ++id) ASSERT_FALSE(ids.insert(std::to_string(id)));
}

}  // namespace
}  // namespace infer_dist::frontend
