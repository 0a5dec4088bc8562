#include <cmath>
#include <numeric>

#include "tests/frontend/chat/chat_fixture.h"
#include "tests/support/random.h"

namespace infer_dist::frontend {
namespace {

// A log-probability that depends on the token and on all tokens before it.
float hashed_logprob(std::span<const int32_t> before, int32_t token) {
  const auto mix = [](uint32_t hash, int32_t next) { return (hash ^ (hash >> 15) ^ next) * 2654435761U + 1; };
  return -static_cast<float>(mix(std::accumulate(before.begin(), before.end(), 1U, mix), token) >> 24) / 64;
}

double summed_logprob(std::span<const int32_t> tokens, size_t from) {
  double sum = 0;
  for (size_t at = from; at < tokens.size(); ++at) sum += hashed_logprob(tokens.first(at), tokens[at]);
  return sum;
}

class ScoringTest : public ChatFixture {
 protected:
  ScoringTest() {
    generator.model = hashed_logprob;
    generator.sizes.logit_rows = 8;
  }

  Json score(const std::string& prompt, const std::vector<std::string>& choices) {
    generator.added.clear();
    return choice_for(Json{{"prompt", prompt}, {"score_choices", choices}}.dump());
  }
  double logprob_of(const std::string& text, size_t from) const {
    return summed_logprob(tokenizer.encode(text, true), from);
  }
  std::string error_for(std::string_view request) {
    return run_lines(request).at(0).at("error").at("message");
  }
  void use_template(const std::string& source) { set_up({.chat_template = source}); }
};

TEST_F(ScoringTest, RandomChoicesGetTheScoresOfTheirOwnTexts) {
  Dice dice(1);
  int with_endings = 0;
  for (int round = 0; round < 60; ++round) {
    generator.sizes.logit_rows = dice.between(1, 4);
    std::vector<std::string> texts(dice.between(1, 6));
    for (std::string& text : texts) {
      for (int left = dice.between(1, 3); left > 0; --left) text += static_cast<char>(dice.between('w', 'z'));
    }
    bool nested = false;
    for (const std::string& one : texts) {
      for (const std::string& other : texts) nested = nested || (one != other && one.starts_with(other));
    }
    with_endings += nested ? 1 : 0;
    std::vector<double> chances;
    for (const std::string& text : texts) {
      const auto chance = [&](const char* ending) { return std::exp(logprob_of("Q:" + text + ending, 3)); };
      chances.push_back(nested ? chance("</s>") + chance("\n") : chance(""));
    }

    const Json choice = score("Q:", texts);
    EXPECT_EQ(choice["text"], texts[std::ranges::max_element(chances) - chances.begin()]);
    ASSERT_EQ(choice["scores"].size(), texts.size());
    for (size_t index = 0; index < texts.size(); ++index) {
      const Json& entry = choice["scores"][index];
      EXPECT_EQ(entry["text"], texts[index]);
      EXPECT_EQ(entry["tokens"], texts[index].size() + (nested ? 1 : 0));
      EXPECT_NEAR(entry["logprob"], std::log(chances[index]), 1e-5);
      EXPECT_NEAR(entry["probability"], chances[index] / std::reduce(chances.begin(), chances.end()), 1e-6);
    }
  }
  EXPECT_GT(with_endings, 10);
  EXPECT_LT(with_endings, 50);
}

TEST_F(ScoringTest, ChoicesOfOneTokenTakeOneSequenceAndOthersShareItsPrompt) {
  score("Q:", {"x", "y", "z", "ab"});
  ASSERT_EQ(generator.added.size(), 1);
  EXPECT_EQ(generator.added[0].prompt.size(), 4);  // of which the last takes no forward pass
  score("Q:", {"x", "yy", "yz", "zz"});
  ASSERT_EQ(generator.added.size(), 3);
  EXPECT_EQ(generator.added[0].shared_tokens, 0);
  EXPECT_EQ(generator.added[2].shared_tokens, 3);
}

TEST_F(ScoringTest, AChoiceThatBeginsAnotherWinsOnlyIfTheTextEndsThere) {
  for (const char after_one : {'0', '\n'}) {
    generator.model = [after_one](std::span<const int32_t> before, int32_t token) {
      const int32_t likely = before.back() == ':' ? '1' : before.back() == '1' ? after_one : token_eos;
      return token == likely ? -0.5F : -5.0F;
    };
    EXPECT_EQ(score("Q:", {"1", "10"})["text"], after_one == '0' ? "10" : "1");
  }
  // Here the line break belongs to the longer choice.
  EXPECT_EQ(score("Q:", {"1", "1\n"})["text"], "1\n");
}

TEST_F(ScoringTest, IfOneChoiceMergesWithThePromptAllAreScoredFromThere) {
  const Json body = body_for(R"({"prompt": "Q:a", "score_choices": ["b", "c"], "return_token_ids": true})");
  const Json& choice = body["choices"][0];
  EXPECT_NEAR(choice["scores"][0]["logprob"], logprob_of("Q:ab", 3), 1e-5);
  EXPECT_NEAR(choice["scores"][1]["logprob"], logprob_of("Q:ac", 3), 1e-5);
  EXPECT_EQ(choice["scores"][1]["tokens"], 2);
  EXPECT_EQ(tokenizer.decode(choice["prompt_token_ids"].get<std::vector<int32_t>>(), true), "Q:");
  EXPECT_EQ(tokenizer.decode(choice["token_ids"].get<std::vector<int32_t>>(), true),
            "a" + choice["text"].get<std::string>());
  EXPECT_EQ(body["usage"]["prompt_tokens"], 3);
}

TEST_F(ScoringTest, AChoiceStandsWhereTheTemplatePutsAnAnswer) {
  const std::string chat = chat_with(R"("score_choices": ["x"])");
  EXPECT_THAT(prompt_for(chat), testing::EndsWith("Hi.\nassistant: x"));
  EXPECT_EQ(message_for(chat)["content"], "x");

  const std::string turns =
      "{% for m in messages %}{{ m.role }}:{{ EMPTY if m.role == 'assistant' }}{{ m.content }};{% endfor %}";
  use_template("{% set EMPTY = '<think></think>' %}" + turns +
               "assistant:{{ EMPTY if enable_thinking is false }}");
  EXPECT_EQ(prompt_for(chat), "user:Hi;assistant:<think></think>x");
  EXPECT_EQ(prompt_for(chat_with(R"("score_choices": ["x"], "reasoning_effort": "high")")),
            "user:Hi;assistant:<think></think>x");
  use_template(turns + "assistant:{{ 'at once:' if enable_thinking is false }}");
  EXPECT_EQ(prompt_for(chat), "user:Hi;assistant:at once:x");
  use_template(turns + "assistant:<think>");
  EXPECT_EQ(prompt_for(chat), "user:Hi;assistant:<think>\n</think>\n\nx");
  EXPECT_EQ(prompt_for(R"({"messages": [{"role": "assistant", "content": "It is "}], "score_choices": ["x"],)"
                       R"("continue_final_message": true})"),
            "assistant:It is x");
}

// A template in which `reply` precedes the text of an assistant's message.
std::string template_with(std::string_view reply, std::string_view generation_prompt) {
  return "{% for m in messages %}{{ m.role }}:{% if m.role == 'assistant' %}" + std::string(reply) +
         "{% endif %}{{ m.content }};{% endfor %}{% if add_generation_prompt %}assistant:" +
         std::string(generation_prompt) + "{% endif %}";
}

TEST_F(ScoringTest, AChoiceFollowsTheEndOfAReasoningBlockWithAnyMarkers) {
  const std::string marked = "{% if m.reasoning_content %}[R]{{ m.reasoning_content }}[/R]{% endif %}[TEXT]";
  const std::string unmarked = "{% if m.reasoning_content %}{{ m.reasoning_content }}[FINAL]{% endif %}";
  const std::string cases[][3] = {
      {marked, "[R]", "[R][/R][TEXT]"},
      {marked, "[R][/R]", "[R][/R][TEXT]"},
      {marked, "[R] [/R][TEXT]", "[R] [/R][TEXT]"},
      {unmarked, "My steps:", "My steps:[FINAL]"},
      {"[TEXT]", "[R]", "[TEXT]"},
      {"", "<think></think>", "<think></think>"},
      {"", "[R]{{ '[/R]' if not enable_thinking }}", "[R][/R]"},
  };
  for (const auto& [reply, generation_prompt, opening] : cases) {
    use_template(template_with(reply, generation_prompt));
    EXPECT_EQ(prompt_for(chat_with(R"("score_choices": ["x"])")), "user:Hi;assistant:" + opening + "x");
    EXPECT_EQ(prompt_for(R"({"messages": [{"role": "system", "content": "Hi"}], "score_choices": ["x"]})"),
              "system:Hi;assistant:" + opening + "x");
  }
}

TEST_F(ScoringTest, AReasoningBlockThatCannotBeClosedFailsTheRequest) {
  const auto names_cause_and_remedy =
      testing::AllOf(testing::HasSubstr("[R]"), testing::HasSubstr("continue_final_message"));
  use_template(template_with("", "[R]{{ '[/R]' if not enable_thinking }}"));
  EXPECT_THAT(error_for(chat_with(R"("score_choices": ["x"], "reasoning_effort": "high")")),
              names_cause_and_remedy);
  use_template(template_with("", "[R]"));
  EXPECT_THAT(error_for(chat_with(R"("score_choices": ["x"])")), names_cause_and_remedy);
  EXPECT_EQ(
      prompt_for(R"({"messages": [{"role": "assistant", "content": "[R][/R]"}], "score_choices": ["x"],)"
                 R"("continue_final_message": true})"),
      "assistant:[R][/R]x");
}

TEST_F(ScoringTest, AChoiceCannotEndTheTurn) {
  EXPECT_EQ(choice_for(chat_with(R"("score_choices": ["<s>"])"))["scores"][0]["tokens"], 3);
}

TEST_F(ScoringTest, TruncationLeavesRoomForTheChoices) {
  Json request{{"prompt", std::string(500, 'q')}, {"score_choices", {"x", "xxxxxxxxxx"}}};
  EXPECT_THAT(error_for(request.dump()), HasSubstr("the prompt and the choice \"x\" have 502 tokens"));
  request["truncate_prompt_tokens"] = -1;
  EXPECT_EQ(body_for(request.dump())["usage"]["prompt_tokens"], 386);
}

TEST_F(ScoringTest, WindowsScoreEachTokenOnceAndKeepBos) {
  Dice dice(2);
  for (int round = 0; round < 40; ++round) {
    const int context_length = generator.sizes.context_length = dice.between(3, 12);
    const int stride = dice.between(1, 14), start = dice.one_in(2) ? 0 : dice.between(1, 20);
    std::vector<int32_t> tokens(dice.between(1, 40));
    std::iota(tokens.begin(), tokens.end(), 0);
    const int head = dice.one_in(2) ? 1 : 0;
    if (head > 0) tokens[0] = token_bos;

    // A token is scored in the first window that reaches it.
    double expected = 0;
    int count = 0;
    for (int at = std::max(start, 1); at < std::ssize(tokens); ++at, ++count) {
      int dropped = 0;
      while (at - dropped >= context_length) dropped += std::min(stride, context_length - head - 1);
      std::vector<int32_t> before(tokens.begin(), tokens.begin() + at);
      before.erase(before.begin() + head, before.begin() + head + dropped);
      expected += hashed_logprob(before, tokens[at]);
    }
    const Json choice = choice_for(Json{
        {"prompt", tokens},
        {"score_prompt", {{"stride", stride}}},
        {"logprob_start_len", start}}.dump());
    EXPECT_EQ(choice["logprob"], expected);
    EXPECT_TRUE(choice["logprob"].is_number_float());
    EXPECT_EQ(choice["scored_tokens"], count);
    EXPECT_EQ(choice.value("window", 0), std::ssize(tokens) > context_length ? context_length : 0);
  }
}

TEST_F(ScoringTest, AScoredChatEndsWithItsLastMessage) {
  EXPECT_THAT(prompt_for(chat_with(R"("score_prompt": true)")), testing::EndsWith("user: Hi.\n"));
}

TEST_F(ScoringTest, AJobThatOnlyScoresReportsPromptTokensPerSecond) {
  const std::string scoring = R"({"prompt": "Q:", "score_choices": ["xx", "yy"]})"
                              "\n"
                              R"({"prompt": "Q:", "score_prompt": true})"
                              "\n";
  run_lines(scoring);
  EXPECT_THAT(log.text(),
              testing::ContainsRegex("scored 6 prompt tokens in [0-9.]+ s: [1-9][0-9]* prompt tokens/s"));
  run_lines(scoring + R"({"prompt": "Q:"})");
  EXPECT_THAT(log.text(), testing::ContainsRegex("generated 1 tokens in [0-9.]+ s: [0-9]+ tokens/s"));
}

TEST_F(ScoringTest, AnOverflowInOnePassFailsTheRequestAndCancelsTheOthers) {
  generator.capacity = 2;
  generator.model = [](std::span<const int32_t>, int32_t token) { return token == 'x' ? NAN : -1.0F; };
  const std::vector<Json> results = run_lines(R"({"prompt": "Q", "score_choices": ["xx", "yy", "zz"]})"
                                              "\n"
                                              R"({"prompt": "Q", "score_choices": ["yy", "zz"]})");
  EXPECT_THAT(outcomes(results), ElementsAre("non_finite_logits", "ok"));
  EXPECT_EQ(generator.added.size(), 4);
}

TEST_F(ScoringTest, BadRequestsNameTheirCause) {
  const std::pair<std::string, std::string> cases[] = {
      {R"("score_choices": [])", "a list of 1 to 1024 strings"},
      {R"("score_choices": "x")", "a list of 1 to 1024 strings"},
      {R"("score_choices": )" + Json(std::vector<std::string>(1025, "x")).dump(), "1 to 1024"},
      {R"("score_choices": )" + Json(2, std::string(600'000, 'x')).dump(), "more than 1048576 bytes"},
      {R"("score_choices": [1])", "each of score_choices must be a string"},
      {R"("score_choices": ["x", ""])", "not empty"},
      {R"("score_choices": ["b"], "add_special_tokens": false)", "merges with the prompt's first token"},
      {R"("score_choices": ["x"], "score_prompt": true)", "not both"},
      {R"("score_choices": ["x"], "n": 2)", "n above 1 is not supported together with score_choices"},
      {R"("score_choices": ["x"], "logit_bias": {"1": 2})", "logit_bias is not"},
      {R"("score_prompt": true, "logprobs": 0)", "logprobs is not supported together with score_prompt"},
      {R"("score_prompt": 1)", "true, false or an object"},
      {R"("score_prompt": {"stride": 0})", "stride must be"},
      {R"("score_prompt": {"window": 8})", "takes only stride"},
      {R"("score_choice": ["x"])", "did you mean score_choices"},
  };
  for (const auto& [fields, cause] : cases)
    EXPECT_THAT(error_for(R"({"prompt": "a", )" + fields + "}"), HasSubstr(cause));
  EXPECT_THAT(error_for(Json{{"prompt", std::string(20000, 'q')}, {"score_prompt", {{"stride", 1}}}}.dump()),
              HasSubstr("19602 windows"));
}

TEST_F(ScoringTest, ReasoningEffortReachesTheTemplate) {
  EXPECT_THAT(error_for(chat_with(R"("reasoning_effort": "low")")), HasSubstr("reads neither"));
  use_template("{{ messages[0].content }} {{ reasoning_effort }} {{ enable_thinking }}");
  EXPECT_EQ(prompt_for(chat_with(R"("reasoning_effort": "low")")), "Hi low True");
  EXPECT_EQ(prompt_for(chat_with(R"("reasoning_effort": "none")")), "Hi none False");
  EXPECT_EQ(
      prompt_for(chat_with(R"("reasoning_effort": "high", "chat_template_kwargs": {"enable_thinking": 0})")),
      "Hi high 0");
  EXPECT_THAT(error_for(chat_with(R"("reasoning_effort": "much")")), HasSubstr("none, minimal, low"));
  EXPECT_THAT(error_for(chat_with(
                  R"("reasoning_effort": "low", "chat_template_kwargs": {"reasoning_effort": "high"})")),
              HasSubstr("not both"));
}

}  // namespace
}  // namespace infer_dist::frontend
