#include "tests/frontend/chat/chat_fixture.h"
#include "text/grammar/grammar_checker.h"

namespace infer_dist::frontend {
namespace {

class ConstrainedRequests : public ChatFixture {
 protected:
  ConstrainedRequests() { context.grammars = &checker; }

  text::GrammarSource source_for(std::string_view request) {
    body_for(request);
    return text::GrammarSource::unpack(*generator.added.back().grammar);
  }

  void expect_error(std::string_view fields, std::string_view code, const std::string& message) {
    const Json error = run_lines(fmt::format(R"({{"prompt": "c", {}}})", fields)).at(0).at("error");
    ASSERT_TRUE(error.is_object()) << fields;
    EXPECT_EQ(error.at("code"), code) << fields;
    EXPECT_THAT(error.at("message").get<std::string>(), HasSubstr(message));
  }

  text::GrammarChecker checker{tokenizer, generator.limits().vocabulary_size};
};

TEST_F(ConstrainedRequests, TheSchemaKeepsItsOrder) {
  const std::string schema = R"({"properties": {"b": {}, "a": {}}})";
  EXPECT_EQ(
      source_for(R"({"body": {"prompt": "c", "response_format": {"type": "json_schema", "json_schema": )"
                 R"({"name": "n", "strict": true, "schema": )" +
                 schema + "}}}}")
          .json,
      schema);
  EXPECT_EQ(
      source_for(R"({"prompt": "c", "structured_outputs": {"regex": null, "json": )" + schema + "}}").json,
      schema);
}

TEST_F(ConstrainedRequests, GuidedFieldsAndSpacingAreFollowed) {
  const auto grammar_for = [&](std::string_view fields) {
    return source_for(fmt::format(R"({{"prompt": "c", {}}})", fields)).pack();
  };
  const std::string schema = grammar_for(R"("structured_outputs": {"json": {"type": "null"}})");
  EXPECT_EQ(grammar_for(R"("guided_json": {"type": "null"})"), schema);
  EXPECT_EQ(grammar_for(R"("guided_json": "{\"type\": \"null\"}", "guided_choice": null)"), schema);
  EXPECT_EQ(grammar_for(R"("guided_choice": ["a"])"),
            grammar_for(R"("structured_outputs": {"choice": ["a"]})"));
  const std::string regex = grammar_for(R"("structured_outputs": {"regex": "\\d"})");
  EXPECT_EQ(text::GrammarSource::unpack(regex).json, "\\d");
  EXPECT_EQ(grammar_for(R"("guided_regex": "\\d")"), regex);
  expect_error(R"("guided_choice": ["a"], "guided_json": {})", "invalid_request", "not both");
  EXPECT_EQ(
      source_for(
          R"({"prompt": "c", "guided_json": {}, "structured_outputs": {"disable_any_whitespace": true}})")
          .settings.spacing,
      text::JsonSpacing::compact);
}

TEST_F(ConstrainedRequests, SequencesShareTheirGrammar) {
  run_text(
      R"({"prompt": "c", "n": 2, "response_format": {"type": "json_object"}})"
      "\n"
      R"({"prompt": "d", "structured_outputs": {"json_object": true}})"
      "\n"
      R"({"prompt": "d", "structured_outputs": {"json_object": false}, "response_format": {"type": "text"}})");
  const auto grammar = generator.added.at(0).grammar;
  ASSERT_NE(grammar, nullptr);
  EXPECT_EQ(generator.added.at(1).grammar, grammar);
  EXPECT_EQ(generator.added.at(2).grammar, grammar);
  EXPECT_EQ(generator.added.at(3).grammar, nullptr);
}

TEST_F(ConstrainedRequests, KnowWhenTheOutputBeginsTheText) {
  const auto starts_text = [&](std::string_view fields) {
    return source_for(fmt::format(R"({{{}, "structured_outputs": {{"choice": ["a"]}}}})", fields))
        .settings.starts_text;
  };
  EXPECT_EQ(starts_text(R"("prompt": "c")"), 0);
  EXPECT_EQ(starts_text(R"("prompt": [257])"), 1);
  EXPECT_EQ(starts_text(R"("messages": [{"role": "user", "content": "c"}])"), 1);
  EXPECT_EQ(
      starts_text(R"("messages": [{"role": "assistant", "content": "c"}], "continue_final_message": true)"),
      0);
  EXPECT_EQ(starts_text(R"("prompt": [257], "skip_special_tokens": false)"), 0);
}

TEST_F(ConstrainedRequests, WaitForTheReasoningThatThePromptLeaves) {
  using enum text::GrammarSource::Reasoning;
  set_up({.reasoning_parser = "qwen3"});
  const auto request = [](std::string_view opening) {
    return chat_with(fmt::format(
        R"("chat_template_kwargs": {{"opening": "{}"}}, "structured_outputs": {{"json": {{}}}})", opening));
  };
  EXPECT_THAT(source_for(request("")).settings,
              testing::FieldsAre(testing::_, 1, may_open, tokenizer.find_token("<think>"),
                                 tokenizer.find_token("</think>"), text::JsonSpacing::free, -1));
  EXPECT_EQ(source_for(request("<think>")).settings.reasoning, open);
  EXPECT_EQ(source_for(request("<think></think>")).settings.reasoning, none);

  text::GrammarChecker without_markers(tokenizer, token_eos + 1);
  context.grammars = &without_markers;
  EXPECT_THAT(run_text(request("")), HasSubstr("outside the model's vocabulary"));
}

TEST_F(ConstrainedRequests, RefusalsNameTheirCause) {
  const std::string object = R"("response_format": {"type": "json_object"})";
  const std::string_view invalid = "invalid_request", unsupported = "unsupported_request";
  expect_error(R"("response_format": "json")", invalid, "response_format must be an object");
  expect_error(R"("response_format": {})", invalid, "has no type");
  expect_error(R"("response_format": {"type": "xml"})", unsupported, "xml");
  expect_error(R"("response_format": {"type": "json_object", "schema": {}})", unsupported, R"("schema" in)");
  expect_error(R"("response_format": {"type": "text", "json_schema": {}})", invalid, "another type");
  expect_error(R"("response_format": {"type": "json_schema", "json_schema": {"type": "null"}})", invalid,
               "no json_schema.schema");
  expect_error(R"("structured_outputs": {"grammar": "a"})", unsupported,
               R"("grammar" in structured_outputs)");
  expect_error(R"("structured_outputs": {"regex": "[a"})", invalid,
               "structured_outputs.regex: a [ is not closed");
  expect_error(R"("structured_outputs": {"regex": 1})", invalid, "regex must be a string");
  expect_error(R"("structured_outputs": {"choice": []})", invalid, "structured_outputs.choice: it must be");
  expect_error(R"("structured_outputs": {"choice": ["a", 1]})", invalid, "one or more strings");
  expect_error(R"("structured_outputs": {"json": "{"})", invalid, "not JSON");
  expect_error(R"("structured_outputs": {"json": false})", invalid, "no value satisfies");
  expect_error(R"("structured_outputs": {"json": {"items": {"maxContains": 1}}})", unsupported,
               R"(structured_outputs.json: the keyword "maxContains" at "#/items/maxContains")");
  expect_error(R"("structured_outputs": {"choice": [")" + std::string(1 << 20, 'a') + "\"]}",
               "request_too_large", "longer than");
  expect_error(object + R"(, "structured_outputs": {"choice": ["a"]})", invalid, "not both");
  expect_error(object + R"(, "stop": "}")", unsupported, "stop is not supported together");
  expect_error(object + R"(, "ignore_eos": true)", unsupported, "ignore_eos");
  expect_error(object + R"(, "stop_token_ids": [125])", unsupported, "token 125");
  context.grammars = nullptr;
  expect_error(object, unsupported, "no tokenizer");
}

}  // namespace
}  // namespace infer_dist::frontend
