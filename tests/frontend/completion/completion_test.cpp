#include <random>

#include "frontend/job/prompt_job.h"
#include "tests/frontend/job/job_fixture.h"

namespace infer_dist::frontend {
namespace {

class Completions : public JobFixture {};

TEST_F(Completions, HaveOpenAIsBatchForm) {
  generator.script = {'h', 'i', token_eos};
  Json result = run_lines(R"({"custom_id": "a", "method": "POST", "url": "/v1/completions",)"
                          R"( "body": {"prompt": "x", "return_token_ids": true}})")
                    .at(0);
  const std::string hash = result.at("id").get<std::string>().substr(10);
  Json expected = Json::parse(R"({"custom_id": "a", "line": 1, "error": null, "response": {"status_code": 200,
    "body": {"object": "text_completion", "created": 1700000000, "model": "tiny",
      "choices": [{"index": 0, "text": "hi", "logprobs": null, "finish_reason": "stop",
                   "token_ids": [104, 105, 258], "prompt_token_ids": [257, 120]}],
      "usage": {"prompt_tokens": 2, "completion_tokens": 3, "total_tokens": 5}}}})");
  expected["id"] = "batch_req_" + hash;
  expected["response"]["request_id"] = "req_" + hash;
  expected["response"]["body"]["id"] = "cmpl-" + hash;
  EXPECT_EQ(result, expected);
}

TEST_F(Completions, StopTokensEndTheTextUnlessIgnored) {
  generator.script = {'h', token_eos, 263, 'i'};
  const auto expect = [&](std::string_view fields, const char* text, const char* reason) {
    const Json choice = choice_for(fmt::format(R"({{"prompt": "x", {}}})", fields));
    EXPECT_EQ(choice["text"], text) << fields;
    EXPECT_EQ(choice["finish_reason"], reason) << fields;
  };
  expect(R"("max_tokens": 2, "skip_special_tokens": false)", "h", "stop");
  expect(R"("ignore_eos": true)", "hi", "length");
  expect(R"("ignore_eos": true, "skip_special_tokens": false)", "h</s>i", "length");
  expect(R"("ignore_eos": true, "stop_token_ids": [105])", "h", "stop");
}

TEST_F(Completions, AStopStringCancelsAndDropsLaterTokens) {
  generator.script = {'x', '-', token_ab, 'y', 'z'};
  for (const int tokens_per_step : {1, 5}) {
    generator.tokens_per_step = tokens_per_step;
    const Json body =
        body_for(R"({"prompt": "x", "max_tokens": 20, "stop": ["y", "-a"], "return_token_ids": true})");
    EXPECT_EQ(body["choices"][0]["text"], "x");
    EXPECT_EQ(body["choices"][0]["finish_reason"], "stop");
    EXPECT_EQ(body["choices"][0]["token_ids"], Json({'x', '-', token_ab}));
    EXPECT_EQ(body["usage"]["completion_tokens"], 3);
  }
  EXPECT_EQ(generator.cancelled, 2);
  EXPECT_EQ(choice_for(R"({"prompt": "x", "max_tokens": 2, "stop": "-a"})")["text"], "x-");
}

TEST_F(Completions, StopStringsSeeTheSpecialTokensThatTheySpell) {
  generator.script = {'h', token_bos, 'i', '!'};
  const auto text_for = [&](std::string_view stop, bool skip) {
    return choice_for(
        fmt::format(R"({{"prompt": "x", "stop": {}, "skip_special_tokens": {}}})", stop, skip))["text"];
  };
  for (const bool skip : {true, false}) {
    EXPECT_EQ(text_for(R"("<s>")", skip), "h");
    EXPECT_EQ(text_for(R"("h<s>i")", skip), "");
  }
  EXPECT_EQ(text_for(R"(["s", "<s>x"])", true), "hi!");
  EXPECT_EQ(text_for(R"(["hi", "<s>x"])", true), "");
}

TEST_F(Completions, WhatStopsAChoiceMayBeIncluded) {
  generator.script = {'h', token_ab, '!', token_eos};
  const auto text_for = [&](std::string_view fields) {
    const Json choice =
        choice_for(fmt::format(R"({{"prompt": "x", "include_stop_str_in_output": true, {}}})", fields));
    EXPECT_EQ(choice["finish_reason"], "stop");
    return choice["text"];
  };
  EXPECT_EQ(text_for(R"("stop": "ha")"), "ha");
  EXPECT_EQ(text_for(R"("stop_token_ids": [256])"), "hab");
  EXPECT_EQ(text_for(R"("skip_special_tokens": true)"), "hab!");
  EXPECT_EQ(text_for(R"("skip_special_tokens": false)"), "hab!</s>");
}

TEST_F(Completions, StopStringsCountOnlyAfterMinTokens) {
  generator.script = {'a', '.', 'b', '.', 'c'};
  for (const auto& [least, text] : {std::pair(1, "a"), {2, "a.b"}, {3, "a.b"}, {9, "a.b.c"}}) {
    EXPECT_EQ(choice_for(fmt::format(R"({{"prompt": "x", "max_tokens": 5, "stop": ".", "min_tokens": {}}})",
                                     least))["text"],
              text);
  }
}

TEST_F(Completions, AnyBytesGiveTheRepairedTextAndOffsetsInsideIt) {
  std::mt19937 random(4);
  constexpr std::string_view bytes = "a\"\\\n\x01\xc3\xa9\xe2\x80\xa8\xf0\x9f\xff";
  for (int round = 0; round < 30; ++round) {
    std::string text;
    while (text.size() < 12) text += bytes[random() % bytes.size()];
    generator.script = byte_tokens(text);
    const Json choice = choice_for(R"({"prompt": "x", "max_tokens": 12, "logprobs": 1})");
    EXPECT_EQ(choice["text"], text::repair_utf8(text));
    const auto offsets = choice["logprobs"]["text_offset"].get<std::vector<int>>();
    EXPECT_TRUE(offsets.size() == 12 && std::ranges::is_sorted(offsets) && offsets.back() < 12);
  }
}

TEST_F(Completions, LogprobsFollowTheEchoedPrompt) {
  generator.script = {'A', '!', token_eos};
  const Json choice = choice_for(R"({"prompt": "éab", "echo": true, "logprobs": 1})");
  EXPECT_EQ(choice["text"], "éabA!");
  EXPECT_EQ(choice["logprobs"], Json::parse(R"({
    "tokens": ["<s>", "bytes:\\xc3", "bytes:\\xa9", "ab", "A", "!", "</s>"],
    "token_logprobs": [null, -0.33333334, -0.6666667, -1.0, -1.3333334, -1.6666666, -2.0],
    "top_logprobs": [null, {"A": -0.5, "bytes:\\xc3": -0.33333334}, {"A": -0.5, "bytes:\\xa9": -0.6666667},
                     {"A": -0.5, "ab": -1.0}, {"A": -0.5}, {"A": -0.5, "!": -1.6666666}, {"A": -0.5, "</s>": -2.0}],
    "text_offset": [0, 0, 0, 1, 3, 4, 5]})"));
}

TEST_F(Completions, OffsetsCountOnlySpecialTokensThatAreInTheText) {
  const auto offsets = [&](std::string_view prompt) {
    const Json choice =
        choice_for(fmt::format(R"({{"prompt": {}, "echo": true, "logprobs": 0, "max_tokens": 0}})", prompt));
    return choice["logprobs"]["text_offset"].get<std::vector<int>>();
  };
  EXPECT_THAT(offsets(R"("x</s>y")"), ElementsAre(0, 0, 1, 5));
  EXPECT_THAT(offsets("[120, 258, 121]"), ElementsAre(0, 1, 1));
  EXPECT_THAT(offsets(R"([120, 258, 121], "skip_special_tokens": false)"), ElementsAre(0, 1, 5));
}

TEST_F(Completions, ACharacterMaySpanPromptAndOutput) {
  generator.script = {0xa9};
  EXPECT_EQ(choice_for(R"({"prompt": [120, 195], "echo": true, "max_tokens": 1})")["text"], "xé");
  EXPECT_EQ(choice_for(R"({"prompt": [120, 195], "echo": true, "max_tokens": 0})")["text"], "x\uFFFD");
}

TEST_F(Completions, APromptIsScoredOnceFromItsStartLength) {
  const Json body =
      body_for(R"({"prompt": [1, 2, 3, 4], "echo": true, "logprobs": 0, "max_tokens": 0, "n": 2,)"
               R"( "logprob_start_len": 3})");
  ASSERT_EQ(body["choices"].size(), 2);
  for (const Json& choice : body["choices"]) {
    EXPECT_EQ(choice["logprobs"]["token_logprobs"], Json::parse("[null, null, null, -1.0]"));
    EXPECT_EQ(choice["finish_reason"], "length");
  }
  EXPECT_EQ(generator.added.size(), 1);
  EXPECT_EQ(
      choice_for(
          R"({"prompt": [1], "echo": true, "logprobs": 0, "max_tokens": 0})")["logprobs"]["token_logprobs"],
      Json::parse("[null]"));
}

TEST_F(Completions, ManySamplesAreHandedOverAsThereIsRoom) {
  const Json body = body_for(R"({"prompt": "x", "n": 50})");
  ASSERT_EQ(body["choices"].size(), 50);
  EXPECT_EQ(body["choices"][49]["index"], 49);
  EXPECT_NE(body["choices"][0]["text"], body["choices"][1]["text"]);
  EXPECT_EQ(body["usage"],
            Json::parse(R"({"prompt_tokens": 2, "completion_tokens": 200, "total_tokens": 202})"));
  EXPECT_EQ(generator.most_running, generator.capacity);
}

TEST_F(Completions, NonFiniteLogitsFailOnlyTheirRequest) {
  generator.script = {'a', ScriptedGenerator::overflow};
  EXPECT_THAT(outcomes(run_lines(R"({"prompt": "x", "n": 9}
{"prompt": "x", "max_tokens": 1})")),
              ElementsAre("non_finite_logits", "ok"));
  EXPECT_EQ(generator.added.size(), generator.capacity + 1);
}

TEST_F(Completions, WithoutATokenizerThereAreOnlyIds) {
  context.tokenizer = nullptr;
  generator.script = {7};
  const Json choice = choice_for(R"({"prompt": [1], "max_tokens": 1, "logprobs": 0, "echo": true})");
  EXPECT_EQ(choice["text"], "");
  EXPECT_EQ(choice["token_ids"], Json::array({7}));
  EXPECT_EQ(choice["logprobs"]["tokens"], Json::array({"token_id:1", "token_id:7"}));
  EXPECT_THAT(outcomes(run_lines("{\"prompt\": \"x\"}\n{\"prompt\": [1], \"stop\": \"x\"}")),
              ElementsAre("unsupported_request", "unsupported_request"));
}

class PromptJob : public JobFixture {
 protected:
  auto run_prompt(std::string_view prompt) {
    return [this, prompt] { run_prompt_job(prompt, false, context, generator, stream.file()); };
  }
};

TEST_F(PromptJob, StreamsWholeCharacters) {
  generator.script = byte_tokens("aéb");
  std::vector<std::string> seen;
  generator.before_step = [&] { seen.push_back(stream.text()); };
  run_prompt("x")();
  EXPECT_THAT(seen, ElementsAre("", "a", "a", "aé"));
  EXPECT_EQ(stream.text(), "aéb\n");
}

TEST_F(PromptJob, GivesTheTextOfAJobsFirstLine) {
  run_prompt("x")();
  EXPECT_EQ(stream.text(), choice_for(R"({"prompt": "x"})")["text"].get<std::string>() + "\n");
}

TEST_F(PromptJob, TakesAndGivesIdsWithoutATokenizer) {
  context.tokenizer = nullptr;
  generator.script = {4, 5, token_eos};
  run_prompt("[1, 2]")();
  EXPECT_EQ(stream.text(), "4 5 258\n");
  EXPECT_THAT(run_prompt("words"), throws_naming<InputError>("token ids"));
}

TEST_F(PromptJob, NamesWhatGoesWrong) {
  EXPECT_THAT(run_prompt(""), throws_naming<InputError>("empty"));
  EXPECT_THAT(run_prompt("\xff"), throws_naming<InputError>("UTF-8"));
  EXPECT_THAT(run_prompt(std::string(64, 'x')), throws_naming<InputError>("65 tokens"));
  generator.script = {ScriptedGenerator::overflow};
  EXPECT_THAT(run_prompt("x"), throws_naming<Error>("not finite"));
}

}  // namespace
}  // namespace infer_dist::frontend
