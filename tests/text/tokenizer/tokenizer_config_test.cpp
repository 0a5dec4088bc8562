#include <nlohmann/json.hpp>
#include <sstream>

#include "tests/support/errors.h"
#include "tests/text/fixtures.h"
#include "text/tokenizer/legacy_files.h"

namespace infer_dist::text {
namespace {

Tokenizer configured(const std::string& family, const std::string& config) {
  return Tokenizer(read_tokenizer_fixture(family + ".json"), config);
}

// Made by tests/fixtures/makers/make_tokenizer_config_fixtures.py.
TEST(TokenizerConfig, GivesTheRecordedAnswersOfTransformers) {
  std::istringstream lines(read_tokenizer_fixture("configs.expected.jsonl"));
  int count = 0;
  for (std::string line; std::getline(lines, line); ++count) {
    const nlohmann::json sample = nlohmann::json::parse(line);
    SCOPED_TRACE(sample.at("name").get<std::string>());
    const auto file = [&](const char* name) { return sample.contains(name) ? sample.at(name).dump() : ""; };
    const std::string json = read_tokenizer_fixture(sample.at("family").get<std::string>() + ".json");
    const Tokenizer tokenizer(
        json, merge_legacy_token_files(
                  {json, file("config"), file("special_tokens_map.json"), file("added_tokens.json")}));
    for (const nlohmann::json& answer : sample.at("answers")) {
      const auto ids = answer.at("ids").get<std::vector<int32_t>>();
      EXPECT_EQ(tokenizer.encode(answer.at("text").get<std::string>(), true), ids);
      EXPECT_EQ(tokenizer.decode(ids, true), answer.at("plain_decoded").get<std::string>());
    }
    EXPECT_THAT(tokenizer.warnings(), testing::IsEmpty());
  }
  EXPECT_GT(count, 0);
}

TEST(TokenizerConfig, BosAndEosFollowTheOtherFileWithAWarning) {
  const auto llama = [](const char* bos, const char* eos) {
    return configured("llama2",
                      fmt::format(R"({{"tokenizer_class": "LlamaTokenizerFast", "add_bos_token": {},)"
                                  R"( "add_eos_token": {}}})",
                                  bos, eos));
  };
  EXPECT_THAT(llama("true", "false").warnings(), testing::IsEmpty());
  const Tokenizer contrary = llama("false", "true");
  EXPECT_EQ(contrary.encode("the pier", true), tiny_tokenizer("llama2").encode("the pier", true));
  EXPECT_THAT(contrary.warnings(), testing::ElementsAre(testing::HasSubstr("add_bos_token to false"),
                                                        testing::HasSubstr("add_eos_token to true")));
  // No version of transformers reads it for this class.
  EXPECT_THAT(
      configured("qwen", R"({"tokenizer_class": "Qwen2Tokenizer", "add_bos_token": true})").warnings(),
      testing::IsEmpty());
}

TEST(TokenizerConfig, AWrongValueIsNamed) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"{", "invalid JSON"},
      {R"({"added_tokens_decoder": {"7": {"content": 1}}})", "added_tokens_decoder.7.content"},
      {R"({"pad_token": 0})", "pad_token must be a string"},
      {R"({"split_special_tokens": "yes"})", "split_special_tokens"}};
  for (const auto& refused : cases) {
    EXPECT_THAT([&] { configured("qwen", refused.first); },
                throws_naming<InputError>("tokenizer_config.json: " + refused.second));
  }
  EXPECT_THAT([] { configured("qwen", "[]"); },
              throws_naming<InputError>("tokenizer_config.json must be a JSON object"));
}

}  // namespace
}  // namespace infer_dist::text
