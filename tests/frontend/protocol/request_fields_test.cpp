#include <random>
#include <set>

#include "frontend/protocol/misspelling.h"
#include "frontend/protocol/request_field_table.h"
#include "frontend/protocol/request_line.h"
#include "tests/frontend/job/job_fixture.h"

namespace infer_dist::frontend {
namespace {

class RequestFields : public JobFixture {
 protected:
  static std::string line_with(std::string_view members) {
    return fmt::format(R"({{"prompt": "x", {}}})", members);
  }

  CompletionRequest parse(const std::string& text) const {
    return RequestLine({.number = 1, .text = text}).request(context, generator.sizes);
  }

  // The line's error message, or "" if it is accepted.
  std::string refusal_of(const std::string& text) const {
    try {
      parse(text);
      return "";
    } catch (const RequestError& error) {
      return error.what();
    }
  }

  static std::vector<int32_t> tokens_in(const TokenMask& mask, bool allowed) {
    std::vector<int32_t> tokens;
    for (int32_t token = 0; token < 264; ++token) {
      if (allows_token(mask, token) == allowed) tokens.push_back(token);
    }
    return tokens;
  }
};

TEST_F(RequestFields, OfOtherApisFailAndNameOurs) {
  const std::pair<std::string_view, std::string_view> cases[] = {
      {R"("max_new_tokens": 3)", "max_new_tokens is not supported: use max_tokens"},
      {R"("sampling_params": {"temperature": 0})", "beside the prompt"},
      {R"("stop_sequences": ["a"])", "use stop"},
      {R"("system": "Be brief.")", "role system"},
      {R"("use_beam_search": true)", "use_beam_search is not supported"},
      {R"("guided_grammar": "a+")", "guided_grammar is not supported"},
      {R"("reasoning_effort": "low")", "reasoning_effort is supported only with messages"},
      {R"("thinking": {"type": "enabled"})", "chat_template_kwargs"},
      {R"("do_sample": false)", "use temperature"},
      {R"("parameters": {"max_new_tokens": 3})", "max_new_tokens in parameters"},
      {R"("body": {"max_tokens": 3})", "max_tokens in body"},
      {R"("extra_body": {"num_beams": 2})", "num_beams is not supported"},
  };
  for (const auto& [members, cause] : cases) EXPECT_THAT(refusal_of(line_with(members)), HasSubstr(cause));
}

TEST_F(RequestFields, ThatAreMisspeltNameTheFieldMeant) {
  const std::pair<std::string_view, std::string_view> cases[] = {
      {R"("max_token": 3)", "max_tokens"},
      {R"("temprature": 0)", "temperature"},
      {R"("maxTokens": 3)", "max_tokens"},
      {R"("Temperature": "0")", "temperature"},
      {R"("top-p": 0.5)", "top_p"},
      {R"("stops": ["a"])", "stop"},
      {R"("sotp": "a")", "stop"},
      {R"("logprob": 2)", "logprobs"},
      {R"("repitition_penality": 2)", "repetition_penalty"},
      {R"("max_new_token": 3)", "max_new_tokens, which is not supported"},
  };
  for (const auto& [members, meant] : cases)
    EXPECT_THAT(refusal_of(line_with(members)), HasSubstr(fmt::format("did you mean {}?", meant)));
  EXPECT_THAT(refusal_of(R"({"Prompt": "x"})"), HasSubstr("did you mean prompt?"));
}

TEST_F(RequestFields, OneRandomSlipInALongNameIsAlwaysNoticed) {
  std::mt19937 random(1);
  for (const RequestField& field : request_field_table()) {
    if (field.support != FieldSupport::supported || fold_name(field.name).size() <= 8) continue;
    for (int slip = 0; slip < 20; ++slip) {
      std::string name(field.name);
      const size_t at = random() % (name.size() - 1);
      if (slip % 4 == 0) name.erase(at, 1);
      if (slip % 4 == 1) name.insert(at, "z");
      if (slip % 4 == 2) name[at] = 'z';
      if (slip % 4 == 3) std::swap(name[at], name[at + 1]);
      if (name == field.name) continue;
      EXPECT_THAT(refusal_of(line_with(fmt::format(R"("{}": 7)", name))), HasSubstr("did you mean")) << name;
    }
  }
}

TEST_F(RequestFields, AreNotConfusedWithTheColumnsOfDataSets) {
  const std::string text = line_with(
      R"("step": "a", "speed": 3, "top_n": 5, "logprob": -1.5, "reasoning": "because", "thinking": "hm", "tool": "saw",)"
      R"( "message": ["hi"], "prompt_2": "y", "document": "d", "options": {"A": 1}, "systems": "all", "body": "a column",)"
      R"( "max_tokens": 2, "max_token": 9, "num_tokens": 4, "use_beam_search": false, "system": "", "temprature": null)");
  EXPECT_EQ(parse(text).max_tokens, 2);
  EXPECT_THAT(
      RequestLine({.number = 1, .text = text}).unknown_fields(),
      ElementsAre("body", "document", "logprob", "max_token", "message", "num_tokens", "options", "prompt_2",
                  "reasoning", "speed", "step", "systems", "temprature", "thinking", "tool", "top_n"));
}

TEST_F(RequestFields, ACountOfPromptTokensIsAColumn) {
  EXPECT_EQ(refusal_of(line_with(R"("prompt_tokens": 57)")), "");
  EXPECT_THAT(refusal_of(line_with(R"("prompt_tokens": [5, 7])")),
              HasSubstr("did you mean prompt_token_ids"));
}

TEST_F(RequestFields, ThatAreMisspeltAreNotReportedAsIgnored) {
  const std::string text = line_with(R"("max_token": 3, "source": "a", "extra_body": {"temprature": 0})");
  EXPECT_THAT(RequestLine({.number = 1, .text = text}).unknown_fields(), ElementsAre("source"));
}

TEST_F(RequestFields, BesideTheBodyFailUnlessTheyRepeatIt) {
  EXPECT_THAT(refusal_of(R"({"body": {"prompt": "x"}, "max_tokens": 3})"),
              HasSubstr("put max_tokens into body"));
  EXPECT_THAT(refusal_of(R"({"body": {"prompt": "x"}, "temprature": 0})"),
              HasSubstr("put temperature into body"));
  EXPECT_THAT(refusal_of(R"({"body": {"prompt": "x", "seed": 1}, "seed": 2})"), HasSubstr("beside body"));
  const std::string text =
      R"({"body": {"prompt": "x", "seed": 1, "extra_body": {"a": 1}}, "seed": 1, "label": 2})";
  EXPECT_EQ(refusal_of(text), "");
  EXPECT_THAT(RequestLine({.number = 1, .text = text}).unknown_fields(),
              ElementsAre("label", "seed", "body.extra_body.a"));
}

TEST_F(RequestFields, HaveDistinctNamesAndNeutralValuesThatAreAccepted) {
  std::set<std::string_view> names;
  for (const RequestField& field : request_field_table()) {
    EXPECT_TRUE(names.insert(field.name).second) << field.name;
    for (const Json& value : Json::parse(field.neutral_values))
      EXPECT_EQ(refusal_of(line_with(fmt::format(R"("{}": {})", field.name, value.dump()))), "");
  }
}

TEST_F(RequestFields, InExtraBodyAreFollowedAndWin) {
  const CompletionRequest request =
      parse(line_with(R"("top_k": 3, "extra_body": { "top_k": 9, "min_tokens": 2 } )"));
  EXPECT_EQ(request.sampling.top_k, 9);
  EXPECT_EQ(request.min_tokens, 2);
  EXPECT_EQ(parse(line_with(R"("top_k": 3, "extra_body": {})")).sampling.top_k, 3);
}

TEST_F(RequestFields, AllowedTokensAndBadWordsBecomeAMaskAndBans) {
  const CompletionRequest request =
      parse(line_with(R"("allowed_token_ids": [263, 7, 256], "bad_words": ["ab", " cd"])"));
  EXPECT_THAT(tokens_in(*request.allowed_tokens, true), ElementsAre(7, 263));
  EXPECT_THAT(*request.banned_sequences,
              ElementsAre(ElementsAre(' ', token_ab), ElementsAre('c', 'd'), ElementsAre(' ', 'c', 'd')));
  EXPECT_EQ(parse(line_with(R"("bad_words": [])")).allowed_tokens, nullptr);
}

TEST_F(RequestFields, FallBackOnTheModelsGenerationConfig) {
  context.defaults =
      resolve_defaults({.max_tokens = 9}, R"({"stop_strings": ["cd"], "suppress_tokens": [5, 9000],
      "bad_words_ids": [[6], [258]], "eos_token_id": 258, "min_new_tokens": 1})");
  generator.script = byte_tokens("zbcde");
  EXPECT_EQ(choice_for(line_with(R"("n": 1)")).at("text"), "zb");
  EXPECT_THAT(tokens_in(*generator.added.back().allowed_tokens, false), ElementsAre(5, 6));
  EXPECT_EQ(generator.added.back().min_tokens, 1);
  EXPECT_EQ(choice_for(line_with(R"("stop": "e", "min_tokens": 0)")).at("text"), "zbcd");
  EXPECT_EQ(generator.added.back().min_tokens, 0);

  context.defaults = resolve_defaults({}, R"({"min_length": 5})");
  EXPECT_EQ(parse(line_with(R"("n": 1)")).min_tokens, 3);
}

TEST_F(RequestFields, PromptLogprobsHaveVllmsFormAndTheirOwnCount) {
  const Json choice = choice_for(R"({"prompt": "xB", "prompt_logprobs": 2, "logprobs": 1, "max_tokens": 1})");
  const Json& entries = choice.at("prompt_logprobs");
  ASSERT_EQ(entries.size(), 3);
  EXPECT_EQ(entries[0], nullptr);
  EXPECT_EQ(entries[1].size(), 3);
  EXPECT_EQ(entries[1].at("120").at("rank"), ScriptedGenerator::unlikely_rank);
  EXPECT_EQ(entries[1].at("65"), Json::parse(R"({"logprob": -0.5, "rank": 1, "decoded_token": "A"})"));
  EXPECT_EQ(entries[2].size(), 2);
  EXPECT_EQ(entries[2].at("66").at("rank"), 2);
  EXPECT_EQ(choice.at("logprobs").at("top_logprobs").at(0).size(), 2);
}

TEST_F(RequestFields, TokensWithTheSameTextKeepTheirOwnLogprobs) {
  // Llama 2's tokenizer has such pairs: a letter, and the byte of that letter.
  tokenizer = text::Tokenizer(R"({"decoder": {"type": "ByteFallback"}, "model": {"type": "BPE", "merges": [],
      "byte_fallback": true, "vocab": {"A": 65, "<0x41>": 66, "x": 1}}})");
  generator.script = {66};
  const Json logprobs = choice_for(R"({"prompt": "x", "logprobs": 2, "max_tokens": 1})").at("logprobs");
  EXPECT_EQ(logprobs.at("tokens"), Json::parse(R"(["A"])"));
  EXPECT_EQ(logprobs.at("top_logprobs"), Json::parse(R"([{"token_id:65": -0.5, "A": -1.5}])"));
}

}  // namespace
}  // namespace infer_dist::frontend
