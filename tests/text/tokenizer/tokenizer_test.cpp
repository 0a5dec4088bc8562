#include "text/tokenizer/tokenizer.h"

#include <gmock/gmock.h>

#include <nlohmann/json.hpp>
#include <random>
#include <sstream>
#include <thread>

#include "tests/support/errors.h"
#include "tests/text/fixtures.h"
#include "text/utf8.h"

namespace infer_dist::text {
namespace {

using Ids = std::vector<int32_t>;

std::string repeated(std::string_view unit, int count) {
  std::string text;
  for (int i = 0; i < count; ++i) text += unit;
  return text;
}

// A fixture with a JSON merge patch applied.
Tokenizer patched_tokenizer(const std::string& patch) {
  nlohmann::json document = nlohmann::json::parse(read_tokenizer_fixture("gpt2.json"));
  document.merge_patch(nlohmann::json::parse(patch));
  return Tokenizer(document.dump());
}

Tokenizer splitting_at(const std::string& expression) {
  return patched_tokenizer(
      R"({"pre_tokenizer": {"type": "Split", "add_prefix_space": null, "trim_offsets": null,
      "behavior": "Isolated", "pattern": {"Regex": )" +
      nlohmann::json(expression).dump() + "}}}");
}

class TokenizerFamily : public testing::TestWithParam<const char*> {};

TEST_P(TokenizerFamily, GivesTheRecordedAnswersOfTheLibrary) {
  const Tokenizer tokenizer = tiny_tokenizer(GetParam());
  std::istringstream lines(read_tokenizer_fixture(std::string(GetParam()) + ".expected.jsonl"));
  int count = 0;
  for (std::string line; std::getline(lines, line); ++count) {
    SCOPED_TRACE(line);
    const nlohmann::json sample = nlohmann::json::parse(line);
    const auto text = sample.at("text").get<std::string>();
    const auto ids = sample.at("ids").get<Ids>();
    EXPECT_EQ(tokenizer.encode(text, true), ids);
    EXPECT_EQ(tokenizer.encode(text, false), sample.at("plain_ids").get<Ids>());
    EXPECT_EQ(tokenizer.decode(ids, false), sample.at("decoded").get<std::string>());
    EXPECT_EQ(tokenizer.decode(ids, true), sample.at("plain_decoded").get<std::string>());
  }
  EXPECT_GT(count, 0);
}

INSTANTIATE_TEST_SUITE_P(Fixtures, TokenizerFamily,
                         testing::Values("gpt2", "smollm2", "llama2", "llama2_metaspace", "llama3", "qwen",
                                         "phi3", "tekken", "bloom", "gemma", "unusual"),
                         [](const auto& family) { return family.param; });

TEST(Tokenizer, EncodesLongRunsWithoutRunningOutOfStack) {
  for (const char* family : {"llama2", "llama3"}) {
    const Tokenizer tokenizer = tiny_tokenizer(family);
    for (const char* unit : {"a", " "}) {
      const std::string text = repeated(unit, 100'000);
      const Ids tokens = tokenizer.encode(text, false);
      EXPECT_LT(tokens.size(), text.size() * 3 / 4);
      EXPECT_TRUE(tokenizer.decode(tokens, false) == text) << family;
    }
  }
}

TEST(Tokenizer, MatchesAnExpressionThatOverflowsTheStackOfCompiledCode) {
  const std::string text = repeated("ab", 20'000);
  const Tokenizer tokenizer = splitting_at("(?:a|b|ab)+");
  EXPECT_TRUE(tokenizer.decode(tokenizer.encode(text, false), false) == text);
}

TEST(Tokenizer, GivesUpOnAnExponentialExpression) {
  EXPECT_THAT([] { splitting_at(R"((?:a+)+\d)").encode(repeated("a", 60), false); },
              throws_naming<InputError>("(?:a+)+", "limit"));
}

TEST(Tokenizer, DescribesTokens) {
  const Tokenizer llama2 = tiny_tokenizer("llama2_metaspace");
  EXPECT_EQ(llama2.size(), 450);
  EXPECT_EQ(llama2.find_token("</s>"), 2);
  EXPECT_EQ(llama2.find_token("no such token"), std::nullopt);
  EXPECT_EQ(llama2.token_bytes(llama2.find_token("▁").value()), " ");
  EXPECT_EQ(llama2.token_bytes(llama2.find_token("<0xF0>").value()), "\xF0");

  const Tokenizer qwen = tiny_tokenizer("qwen");
  EXPECT_EQ(qwen.find_token("<think>"), qwen.size() - 1);
  EXPECT_FALSE(qwen.is_special(qwen.size() - 1));
  EXPECT_TRUE(qwen.is_special(qwen.find_token("<|im_end|>").value()));
  EXPECT_EQ(qwen.token_bytes(qwen.find_token("<|im_end|>").value()), "<|im_end|>");
  EXPECT_EQ(qwen.token_bytes(qwen.find_token("Ġthe").value()), " the");
}

TEST(Tokenizer, SkipsIdsAndBytesThatItLacks) {
  const Tokenizer tokenizer = tiny_tokenizer("smollm2");
  EXPECT_EQ(tokenizer.decode(Ids{-1, tokenizer.find_token("a").value(), tokenizer.size()}, false), "a");
  EXPECT_EQ(tokenizer.token_bytes(tokenizer.size()), "");
  EXPECT_FALSE(tokenizer.is_special(-1));
  EXPECT_EQ(tokenizer.decode(tokenizer.encode("x\x04y", false), false), "xy");
}

TEST(Tokenizer, ServesSeveralThreadsAtOnce) {
  const Tokenizer tokenizer = tiny_tokenizer("qwen");
  const std::string text = repeated("The café doesn't open at 7:45.\n", 200);
  std::vector<Ids> results(4);
  {
    std::vector<std::jthread> threads;
    threads.reserve(results.size());
    for (Ids& result : results) threads.emplace_back([&] { result = tokenizer.encode(text, true); });
  }
  EXPECT_THAT(results, testing::Each(tokenizer.encode(text, true)));
}

TEST(Tokenizer, RefusesTextThatItCannotEncode) {
  EXPECT_THAT([] { tiny_tokenizer("gpt2").encode("ab\xFF", true); },
              throws_naming<InputError>("UTF-8", "byte 2"));
  const Tokenizer tokenizer(R"({"model": {"vocab": {"a": 0}, "merges": [], "unk_token": "?"}})");
  EXPECT_EQ(tokenizer.encode("a", true), Ids{0});
  EXPECT_THAT([&] { tokenizer.encode("b", true); }, throws_naming<InputError>("\"b\"", "unk_token"));
}

TEST(Tokenizer, RefusesReplacementsThatMultiplyTheText) {
  const std::string stage = R"({"type": "Replace", "pattern": {"String": "a"}, "content": "aaaaaaaaaa"})";
  const Tokenizer tokenizer =
      patched_tokenizer(R"({"added_tokens": null, "normalizer": {"type": "Sequence", "normalizers": [)" +
                        repeated(stage + ",", 15) + stage + "]}}");
  EXPECT_THAT([&] { tokenizer.encode("a", true); }, throws_naming<InputError>("replacements"));
}

TEST(Tokenizer, NamesWhatItDoesNotSupport) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {R"({"model": {"type": "Unigram", "vocab": [["a", -1.5]]}})", R"(model.type: "Unigram")"},
      {R"({"model": {"dropout": 0.1}})", "model.dropout"},
      {R"({"model": {"end_of_word_suffix": "</w>"}})", "model.end_of_word_suffix"},
      {R"({"model": {"fuse_unk": 1}})", "model.fuse_unk must be true or false"},
      {R"({"model": {"novelty": true}})", R"(model: the option "novelty")"},
      {R"({"model": {"vocab": {"a": -1}}})", R"(model.vocab: "a")"},
      {R"({"model": {"vocab": {"a": 4000000000}}})", R"(model.vocab: "a")"},
      {R"({"model": {"vocab": null}})", "model.vocab"},
      {R"({"model": {"merges": ["t h", "a b c"]}})", "model.merges[1]"},
      {R"({"model": {"merges": [["a"]]}})", "model.merges[0]"},
      {R"({"model": {"merges": [["q", "q"]]}})", R"("qq" is not in the vocabulary)"},
      {R"({"model": null})", "model is missing, but must be an object"},
      {R"({"version": "2.0"})", R"(version: "2.0")"},
      {R"({"normalizer": {"type": "Sequence", "normalizers": [{"type": "Nmt"}]}})",
       R"(normalizer.normalizers[0].type: "Nmt")"},
      {R"({"pre_tokenizer": {"type": "Whitespace"}})", R"(pre_tokenizer.type: "Whitespace")"},
      {R"({"post_processor": {"type": "BertProcessing"}})", R"(post_processor.type: "BertProcessing")"},
      {R"({"decoder": {"type": "CTC"}})", R"(decoder.type: "CTC")"},
      {R"({"decoder": {"type": "Strip", "add_prefix_space": null, "trim_offsets": null, "use_regex": null}})",
       "Strip is not supported at this place"},
      {R"({"added_tokens": [{"id": 1}]})", "added_tokens[0].content"},
      {R"({"added_tokens": [{"content": ")" + repeated("a", 1025) + "\"}]}", "added_tokens[0]: longer"},
  };
  for (const auto& refused : cases) {
    EXPECT_THAT([&] { patched_tokenizer(refused.first); },
                throws_naming<InputError>("tokenizer.json", refused.second));
  }
}

TEST(Tokenizer, RefusesExpressionsThatTheTwoEnginesReadDifferently) {
  for (const char* expression :
       {R"(\w)", R"(\h)", R"(\p{Han})", R"(\xE9)", "[a[^b]]", "[[:alpha:]]", "[a-[z]]", "[[a]-z]", "[[a-]z]",
        "[a[-z]]", "[a[]]]", "[a-z&&b]", "a{1,2}+", "a{2}?", "a{,2}", "(?m:.)"}) {
    EXPECT_THAT([&] { splitting_at(expression); },
                throws_naming<InputError>("is not supported in the regular expression"))
        << expression;
  }
  EXPECT_THAT([] { splitting_at("(a"); }, throws_naming<InputError>("parenthesis", "(a"));
}

TEST(Tokenizer, RefusesFilesThatAreNotTokenizers) {
  EXPECT_THAT([] { Tokenizer(R"({"model": )"); }, throws_naming<InputError>("not valid JSON"));
  EXPECT_THAT([] { Tokenizer("[]"); }, throws_naming<InputError>("must be an object"));
  EXPECT_THAT([] { Tokenizer(repeated("[", 100'000)); }, throws_naming<InputError>("nested"));
}

TEST(Tokenizer, ADamagedFileWorksOrIsAnInputError) {
  constexpr std::string_view replacements = "019 az\\\"[]{},:";
  std::mt19937 random(4);
  int refused = 0;
  int accepted = 0;
  for (const char* family : {"llama3.json", "unusual.json"}) {
    const std::string original = read_tokenizer_fixture(family);
    for (int trial = 0; trial < 150; ++trial) {
      std::string damaged = original;
      // Mostly corrupt the settings, which come before the vocabulary.
      const size_t reach = trial % 4 == 0 ? original.size() : original.find("\"vocab\"");
      damaged[random() % reach] = replacements[random() % replacements.size()];
      try {
        const Tokenizer tokenizer(damaged);
        EXPECT_TRUE(is_valid_utf8(tokenizer.decode(tokenizer.encode("<s> the pier's 12 🧬\n", true), false)));
        ++accepted;
      } catch (const InputError&) {
        ++refused;
      }
    }
  }
  EXPECT_GT(refused, 0);
  EXPECT_GT(accepted, 0);
}

}  // namespace
}  // namespace infer_dist::text
