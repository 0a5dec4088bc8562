#include "runtime/config/speculative_config.h"

#include "tests/support/errors.h"

namespace infer_dist::runtime {
namespace {

TEST(SpeculativeConfig, EachKeyReachesItsField) {
  const SpeculativeConfig lookup = parse_speculative_config(
      R"({"method": "ngram", "num_speculative_tokens": 7, "prompt_lookup_min": 3, "prompt_lookup_max": 5,
          "back_off": false, "model": null})");
  EXPECT_THAT((std::vector{lookup.most_drafts, lookup.shortest_match, lookup.longest_match}),
              testing::ElementsAre(7, 3, 5));
  EXPECT_TRUE(lookup.model.empty() && !lookup.back_off);
  for (const char* text : {R"({"model": "a b"})", R"({"method": "draft_model", "model": "a b"})"})
    EXPECT_EQ(parse_speculative_config(text).model, "a b");
}

TEST(SpeculativeConfig, OneBoundOfTheMatchMovesTheOthersDefault) {
  EXPECT_EQ(parse_speculative_config(R"({"prompt_lookup_max": 1})").shortest_match, 1);
  EXPECT_EQ(parse_speculative_config(R"({"prompt_lookup_min": 20})").longest_match, 20);
}

TEST(SpeculativeConfig, WhatIsWrongIsNamed) {
  const std::vector<std::pair<std::string, std::string>> wrong = {
      {"ngram", "invalid JSON"},
      {"[]", "object"},
      {R"({"method": "eagle"})", "eagle"},
      {R"({"method": "draft_model"})", "needs a model"},
      {R"({"model": ""})", "needs a model"},
      {R"({"model": 3})", "model must be"},
      {R"({"model": "a\u0000b"})", "NUL"},
      {R"({"method": "ngram", "model": "m"})", R"(no key "model")"},
      {R"({"model": "m", "prompt_lookup_max": 3})", "prompt_lookup_max"},
      {R"({"draft_tensor_parallel_size": 2})", "draft_tensor_parallel_size"},
      {R"({"num_speculative_tokens": 0})", "num_speculative_tokens"},
      {R"({"num_speculative_tokens": 33})", "num_speculative_tokens"},
      {R"({"prompt_lookup_min": 4, "prompt_lookup_max": 3})", "prompt_lookup_max"},
      {R"({"back_off": "no"})", "back_off"}};
  for (const auto& entry : wrong) {
    EXPECT_THAT([&] { parse_speculative_config(entry.first); },
                throws_naming<InputError>("--speculative-config", entry.second));
  }
}

}  // namespace
}  // namespace infer_dist::runtime
