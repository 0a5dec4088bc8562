#include <random>
#include <set>

#include "frontend/protocol/request_limits.h"
#include "tests/frontend/job/job_fixture.h"

namespace infer_dist::frontend {
namespace {

class Requests : public JobFixture {
 protected:
  engine::SequenceRequest sequence_for(std::string_view request) {
    body_for(request);
    return generator.added.back();
  }

  std::vector<uint64_t> seeds_for(std::string_view input) {
    generator.added.clear();
    run_text(input);
    std::vector<uint64_t> seeds;
    seeds.reserve(generator.added.size());
    for (const engine::SequenceRequest& sequence : generator.added) seeds.push_back(sequence.sampling.seed);
    return seeds;
  }

  static std::string with_ids(size_t length, std::string_view fields = "") {
    return fmt::format(R"({{"prompt": {}{}}})", Json(std::vector<int>(length, 1)).dump(), fields) + "\n";
  }
};

TEST_F(Requests, SettingsReachTheGenerator) {
  const engine::SequenceRequest sequence = sequence_for(
      R"({"prompt": "abc", "max_tokens": 9, "max_completion_tokens": 3.0, "temperature": 0.5, "top_p": 0.25,)"
      R"( "top_k": 7, "min_p": 0.125, "repetition_penalty": 1.5, "presence_penalty": -2, "frequency_penalty": 0.75,)"
      R"( "logit_bias": {"263": -100, "7": null}, "min_tokens": 2, "logprobs": 2, "stop_token_ids": [9, 8, 9]})");
  EXPECT_THAT(sequence.prompt, ElementsAre(token_bos, token_ab, 'c'));
  EXPECT_EQ(sequence.max_tokens, 3);
  EXPECT_THAT(sequence.sampling, testing::FieldsAre(0.5F, 0.25F, 0.125F, 7, testing::_, 1.5F, -2, 0.75F));
  EXPECT_THAT(sequence.logit_bias, ElementsAre(testing::FieldsAre(263, -100)));
  EXPECT_EQ(sequence.min_tokens, 2);
  EXPECT_THAT(sequence.stop_token_ids, ElementsAre(8, 9, token_eos));
  EXPECT_EQ(sequence.top_logprobs, 2);
  EXPECT_EQ(sequence.score_from, std::nullopt);
}

TEST_F(Requests, NullAndNeutralValuesChangeNothing) {
  context.defaults = resolve_defaults({.max_tokens = 2, .temperature = 0.75, .top_k = 5}, "");
  const engine::SequenceRequest sequence = sequence_for(
      R"({"prompt": ["c"], "max_tokens": null, "temperature": null, "stop": null, "messages": null, "n": null,)"
      R"( "logprobs": false, "presence_penalty": 0.0, "logit_bias": {}, "best_of": 1, "tools": [], "suffix": "",)"
      R"( "response_format": {"type": "text"}, "repetition_penalty": 1.0, "model": 5, "custom_id": null})");
  EXPECT_EQ(sequence.max_tokens, 2);
  EXPECT_THAT(sequence.sampling, testing::FieldsAre(0.75F, 1.0F, 0.0F, 5, testing::_, 1, 0, 0));
  EXPECT_THAT(log.text(), testing::Not(HasSubstr("warning")));
}

TEST_F(Requests, ExtremeSamplingValuesStayInTheGeneratorsRange) {
  const SamplingParams sampling =
      sequence_for(R"({"prompt": "c", "temperature": 1e-40, "top_p": 1e-300, "top_k": 99999999999})")
          .sampling;
  EXPECT_THAT(sampling, testing::FieldsAre(0.0F, testing::Gt(0.0F), 0.0F, 0, testing::_, 1, 0, 0));
}

TEST_F(Requests, SpecialTokensAreAddedToTextOnly) {
  EXPECT_THAT(sequence_for(R"({"prompt": "c", "add_special_tokens": false})").prompt, ElementsAre('c'));
  EXPECT_THAT(sequence_for(R"({"prompt": [5, 263]})").prompt, ElementsAre(5, 263));
}

TEST_F(Requests, ABadLineGivesOneErrorAndTheRestRun) {
  struct Case {
    std::string line;
    std::string code;
    std::string cause;
  };
  const auto with = [](std::string_view fields) { return fmt::format(R"({{"prompt": "x", {}}})", fields); };
  const std::vector<Case> cases = {
      {"[1, 2]", "invalid_request", "JSON object"},
      {R"({"prompt": "x")", "invalid_json", "end of input"},
      {"{\"prompt\": \"\xff\"}", "invalid_json", "UTF-8 at byte 13"},
      {R"({"prompt": "\ud800"})", "invalid_json", "surrogate"},
      {R"({"prompt": "x"})" + std::string(1, '\0') + "more", "invalid_json", "NUL"},
      {with(R"("temperature": NaN)"), "invalid_json", "invalid literal"},
      {with(R"("temperature": 1e999)"), "invalid_json", "too large"},
      {with(R"("a": )" + std::string(100000, '[')), "request_too_large", "128"},
      {"{}", "invalid_request", "no prompt"},
      {R"({"prompt": ""})", "invalid_request", "empty"},
      {R"({"prompt": []})", "invalid_request", "empty"},
      {R"({"prompt": 5})", "invalid_request", "prompt must be"},
      {R"({"prompt": [1, 264]})", "invalid_request", "0 to 263, not 264"},
      {R"({"prompt": [-1]})", "invalid_request", "not -1"},
      {R"({"prompt": [1, null]})", "invalid_request", "not null"},
      {R"({"prompt": ["a", "b"]})", "unsupported_request", "list of prompts"},
      {with(R"("custom_id": [1])"), "invalid_request", "custom_id"},
      {with(R"("id": "")"), "invalid_request", "id must be"},
      {with(R"("max_tokens": -1)"), "invalid_request", "max_tokens"},
      {with(R"("max_tokens": 1.5)"), "invalid_request", "1.5"},
      {with(R"("max_tokens": 1e30)"), "invalid_request", "max_tokens"},
      {with(R"("max_tokens": 18446744073709551615)"), "invalid_request", "max_tokens"},
      {with(R"("max_tokens": "8")"), "invalid_request", "the text \"8\""},
      {with(R"("temperature": 1e300)"), "invalid_request", "temperature"},
      {with(R"("top_p": 0)"), "invalid_request", "top_p"},
      {with(R"("seed": 0.5)"), "invalid_request", "seed"},
      {with(R"("n": 0)"), "invalid_request", "n must be"},
      {with(R"("n": 16385)"), "invalid_request", "16384"},
      {with(R"("logprobs": 21)"), "invalid_request", "0 to 20"},
      {with(R"("logprobs": true)"), "invalid_request", "logprobs"},
      {with(R"("echo": 1)"), "invalid_request", "true or false"},
      {with(R"("stop": ["a", 1])"), "invalid_request", "stop"},
      {with(R"("stop": "")"), "invalid_request", "stop"},
      {with(R"("stop": {"a": "b"})"), "invalid_request", "stop"},
      {with(R"("stop_token_ids": [264])"), "invalid_request", "stop_token_ids"},
      {with(R"("truncate_prompt_tokens": 0)"), "invalid_request", "truncate_prompt_tokens"},
      {with(R"("truncate_prompt_tokens": 1)"), "invalid_request", "leaves none of its text"},
      {with(R"("truncation_side": "middle")"), "invalid_request", "left or right"},
      {with(R"("allowed_token_ids": [])"), "invalid_request", "one or more"},
      {with(R"("allowed_token_ids": [264])"), "invalid_request", "0 to 263"},
      {with(R"("allowed_token_ids": [120], "bad_words": ["x"])"), "invalid_request", "are banned"},
      {with(R"("bad_words": "x")"), "invalid_request", "a list"},
      {with(R"("bad_words": [""])"), "invalid_request", "1 to 256 bytes"},
      {with(R"("prompt_logprobs": 21)"), "invalid_request", "0 to 20"},
      {with(R"("extra_body": [])"), "invalid_request", "an object"},
      {with(R"("extra_body": {"metadata": 1})"), "invalid_request", "beside extra_body"},
      {with(R"("presence_penalty": 2.5)"), "invalid_request", "presence_penalty"},
      {with(R"("repetition_penalty": 0)"), "invalid_request", "repetition_penalty"},
      {with(R"("min_tokens": -1)"), "invalid_request", "min_tokens"},
      {with(R"("logit_bias": [1])"), "invalid_request", "an object from token ids"},
      {with(R"("logit_bias": {"1": 101})"), "invalid_request", "-100 to 100"},
      {with(R"("logit_bias": {"264": 1})"), "invalid_request", "0 to 263, not \"264\""},
      {with(R"("logit_bias": {"1x": 1})"), "invalid_request", "a key of logit_bias"},
      {with(R"("best_of": 2)"), "unsupported_request", "best_of"},
      {with(R"("top_logprobs": 1)"), "unsupported_request", "only with messages"},
      {R"({"url": "/v1/embeddings", "body": {}})", "unsupported_request", "/v1/embeddings"},
      {R"({"method": "GET", "body": {"prompt": "x"}})", "invalid_request", "POST"},
      {R"({"body": "x"})", "invalid_request", "body must be"},
  };
  std::string input;
  for (const Case& bad : cases) input += bad.line + "\n" + with(R"("n": 1)") + "\n";
  const std::vector<Json> results = run_lines(input);
  ASSERT_EQ(results.size(), 2 * cases.size());
  for (size_t index = 0; index < cases.size(); ++index) {
    SCOPED_TRACE(cases[index].line.substr(0, 100));
    const Json& result = results[2 * index];
    EXPECT_EQ(result.at("response"), nullptr);
    EXPECT_EQ(result.at("error").at("code"), cases[index].code);
    EXPECT_THAT(result["error"].at("message").get<std::string>(),
                testing::AllOf(testing::StartsWith(fmt::format("line {}: ", 2 * index + 1)),
                               HasSubstr(cases[index].cause)));
    EXPECT_EQ(results[2 * index + 1].at("error"), nullptr);
  }
}

TEST_F(Requests, DamagedLinesAlwaysGiveOneValidResult) {
  const std::string good =
      R"({"custom_id": 1, "metadata": {"k": ["é\"", 1.5]}, "body": {"prompt": "a€", "n": 2, "echo": true,)"
      R"( "logprobs": 1, "stop": ["e"], "top_p": 0.5, "truncate_prompt_tokens": 2}})";
  constexpr std::string_view bytes = "\"\\{}[],:-0e \r\x01\x80\xe2";
  std::mt19937 random(3);
  std::string input = good + "\n";
  for (int round = 2; round <= 1000; ++round) {
    std::string line = good;
    line.replace(line.find('1'), 1, std::to_string(round));
    for (size_t left = 1 + random() % 2; left > 0; --left) {
      line.replace(1 + random() % (line.size() - 1), random() % 3, random() % 2,
                   bytes[random() % bytes.size()]);
    }
    input += line + "\n";
  }
  const std::vector<Json> results = run_lines(input);
  ASSERT_EQ(results.size(), 1000);
  for (size_t index = 0; index < results.size(); ++index) ASSERT_EQ(results[index].at("line"), index + 1);
  EXPECT_THAT(outcomes(results), testing::Contains("ok").Times(testing::Gt(50)));
}

TEST_F(Requests, ThePromptMustLeaveRoomUnlessItIsOnlyScored) {
  const std::vector<Json> results =
      run_lines(with_ids(63) + with_ids(64) + with_ids(65) + with_ids(64, R"(, "max_tokens": 0)") +
                with_ids(65, R"(, "max_tokens": 0)"));
  const std::string too_long = "context_length_exceeded";
  EXPECT_THAT(outcomes(results), ElementsAre("ok", too_long, too_long, "ok", too_long));
  EXPECT_EQ(results[0]["response"]["body"]["usage"]["completion_tokens"], 1);
}

TEST_F(Requests, MaxTokensDefaultsToTheRoomLeft) {
  context.defaults = resolve_defaults({}, "");
  EXPECT_EQ(sequence_for(with_ids(10)).max_tokens, 54);
  EXPECT_EQ(sequence_for(with_ids(10, R"(, "max_tokens": 99999999999)")).max_tokens, 54);
}

TEST_F(Requests, TruncationKeepsWhatTheTokenizerAdds) {
  const auto kept = [&](std::string_view fields) {
    return sequence_for(fmt::format(R"({{"truncate_prompt_tokens": 3, {}}})", fields)).prompt;
  };
  EXPECT_THAT(kept(R"("prompt": "wxyz")"), ElementsAre(token_bos, 'y', 'z'));
  EXPECT_THAT(kept(R"("prompt": "wxyz", "truncation_side": "right")"), ElementsAre(token_bos, 'w', 'x'));
  EXPECT_THAT(kept(R"("prompt": "wxyz", "add_special_tokens": false)"), ElementsAre('x', 'y', 'z'));
  EXPECT_THAT(kept(R"("prompt": [1, 2, 3, 4], "truncation_side": "left")"), ElementsAre(2, 3, 4));
  EXPECT_THAT(kept(R"("prompt": [1, 2, 3, 4], "truncation_side": "right")"), ElementsAre(1, 2, 3));
}

TEST_F(Requests, TruncationKeepsTheEndAndSaysSo) {
  const Json body =
      body_for(R"({"prompt": "wxyz", "truncate_prompt_tokens": 3, "echo": true, "max_tokens": 0})");
  EXPECT_EQ(body["choices"][0]["text"], "yz");
  EXPECT_EQ(body.at("truncated_prompt_tokens"), 2);
  EXPECT_EQ(sequence_for(with_ids(100, R"(, "truncate_prompt_tokens": -1)")).prompt.size(), 60);
  EXPECT_FALSE(body_for(with_ids(2, R"(, "truncate_prompt_tokens": 2)")).contains("truncated_prompt_tokens"));
}

TEST_F(Requests, ManyCopiesOfALongPromptAreRefused) {
  generator.sizes.context_length = 1024;
  EXPECT_THAT(outcomes(run_lines(with_ids(257, R"(, "n": 16384, "echo": true)"))),
              ElementsAre("request_too_large"));
}

TEST_F(Requests, ALineMayReachTheLimitButNotPassIt) {
  const auto padded = [](std::string_view id, size_t size) {
    std::string line = fmt::format(R"({{"custom_id": "{}", "prompt": "x"}})", id);
    line.resize(size, ' ');
    return line + "\r\n";
  };
  const std::vector<Json> results = run_lines(padded("a", max_line_bytes) + padded("b", max_line_bytes + 1) +
                                              padded("c", max_line_bytes + 200000) + padded("d", 100));
  EXPECT_THAT(outcomes(results), ElementsAre("ok", "request_too_large", "request_too_large", "ok"));
  EXPECT_EQ(results[2]["custom_id"], "c");
  EXPECT_EQ(results[3]["line"], 4);
}

TEST_F(Requests, IdsComeFromCustomIdThenIdThenTheLine) {
  const std::vector<Json> results = run_lines(R"({"custom_id": "a\n", "id": "b", "prompt": "x"}
{"id": 123456789012345678901234567890, "prompt": "x"}
{"prompt": "x"}
{"id": 3, "prompt": "x"}
{"custom_id": "3", "prompt": "x"}
{"custom_id": "torn", "prompt": "x
{"custom_id": "torn", "prompt": "x"})");
  std::vector<std::string> ids;
  ids.reserve(results.size());
  for (const Json& result : results) ids.push_back(result.at("custom_id"));
  EXPECT_THAT(ids, ElementsAre("a\n", "123456789012345678901234567890", "3", "3", "3", "torn", "torn"));
  EXPECT_THAT(outcomes(results),
              ElementsAre("ok", "ok", "ok", "ok", "duplicate_custom_id", "invalid_json", "ok"));
}

TEST_F(Requests, MetadataComesBackAsItWasSpelled) {
  const std::string text = run_text(
      R"({"body": {"prompt": "x", "metadata": {"z": 1.10, "a": [12345678901234567890123, "b c"]}}}
{"metadata": "kept on errors", "prompt": ""})");
  EXPECT_THAT(text, HasSubstr(R"("metadata":{"z":1.10,"a":[12345678901234567890123,"b c"]},)"));
  EXPECT_EQ(parse_lines(text).at(1).at("metadata"), "kept on errors");
}

// The numbers are from Python's xxhash: xxh64(b"0", seed=xxh64(b"a", seed=5).intdigest()), and so on.
TEST_F(Requests, SeedsAreFixedHashes) {
  context.defaults = resolve_defaults({.max_tokens = 1, .seed = 5}, "");
  EXPECT_THAT(seeds_for(R"({"custom_id": "a", "prompt": "x", "n": 2})"),
              ElementsAre(9900619544304979037U, 16888842312598293219U));
  EXPECT_THAT(seeds_for(R"({"custom_id": "a", "prompt": "x", "seed": 7})"),
              ElementsAre(4747492903637305609U));
}

TEST_F(Requests, CopiesDifferAndMoreSamplesExtendFewer) {
  const std::vector<uint64_t> copies = seeds_for(with_ids(1, R"(, "n": 8)") + with_ids(1, R"(, "n": 8)"));
  EXPECT_EQ(std::set(copies.begin(), copies.end()).size(), 16);
  const std::vector<uint64_t> more = seeds_for(with_ids(1, R"(, "n": 16)"));
  EXPECT_TRUE(std::equal(copies.begin(), copies.begin() + 8, more.begin()));
}

}  // namespace
}  // namespace infer_dist::frontend
