#include "core/base/json.h"

#include <nlohmann/json.hpp>

#include "tests/support/errors.h"

namespace infer_dist {
namespace {

class JsonFieldTest : public testing::Test {
 protected:
  nlohmann::json document = parse_json_file(
      R"({"a": {"list": [1, 8.0, 2.5], "none": null, "x\ny": "text"}, "huge": 18446744073709551615})",
      "f.json");
  JsonField root{&document, "f.json"};
};

TEST_F(JsonFieldTest, ReadsValuesOfTheRightKind) {
  const std::vector<JsonField> list = root["a"]["list"].items();
  EXPECT_EQ(list.at(1).integer(0, 8), 8);
  EXPECT_EQ(list.at(2).number(0, 3), 2.5);
  EXPECT_EQ(root["a"]["x\ny"].string(), "text");
  EXPECT_THAT(root.keys(), testing::ElementsAre("a", "huge"));
}

TEST_F(JsonFieldTest, TellsNullFromMissing) {
  EXPECT_TRUE(root["a"]["none"].is_null() && !root["a"]["none"].is_missing());
  EXPECT_TRUE(root["b"].is_null() && root["b"].is_missing());
  EXPECT_TRUE(root["b"].boolean_or(true));
}

TEST_F(JsonFieldTest, ErrorsNameTheFileThePathAndTheValue) {
  EXPECT_THAT([&] { root["a"]["list"].integers(0, 9); },
              throws_naming<InputError>("f.json: a.list[2] must be an integer from 0 to 9, not 2.5"));
  EXPECT_THAT([&] { root["a"]["x\ny"].number(); },
              throws_naming<InputError>(R"(f.json: a."x\x0ay" must be a number, not the text "text")"));
  EXPECT_THAT([&] { root["b"]["c"]; },
              throws_naming<InputError>("f.json: b is missing, but must be an object"));
  EXPECT_THAT([&] { root["huge"].integer(INT64_MIN); }, throws_naming<InputError>("a 64-bit integer"));
  EXPECT_THAT([&] { root["a"].fail("why"); }, throws_naming<InputError>("f.json: a: why"));
}

TEST_F(JsonFieldTest, MembersThrowTheKindOfErrorOfTheirRoot) {
  const JsonField own(&document, "", [](const std::string& message) { throw std::range_error(message); });
  EXPECT_THROW(own["a"]["list"].items().at(0).string(), std::range_error);
}

TEST(JsonFile, MustBeOneShallowObject) {
  for (const auto& refused : {std::pair<std::string, std::string>("{", "f.json: invalid JSON at byte 2"),
                              {"[1e999]", "a number is too large"},
                              {"[]", "f.json must be a JSON object, not a list of 0"},
                              {std::string(100000, '['), "nested more than 64 deep"}}) {
    EXPECT_THAT([&] { parse_json_file(refused.first, "f.json"); }, throws_naming<InputError>(refused.second));
  }
}

TEST(JsonNesting, BracketsInStringsAreText) {
  EXPECT_EQ(json_nesting(R"({"a": "[[[\"[[", "b": [[], [1]]})"), 3);
}

}  // namespace
}  // namespace infer_dist
