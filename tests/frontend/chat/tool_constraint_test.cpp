#include <set>

#include "tests/frontend/chat/tool_fixture.h"
#include "tests/support/random.h"
#include "text/grammar/grammar_compiler.h"

namespace infer_dist::frontend {
namespace {

class ConstrainedCalls : public ToolFixture {
 protected:
  // Whether the request's masks let the model write `text`, and stop there.
  bool allows(const std::string& request, const std::string& text) {
    says(text);
    body_for(request);
    text::GrammarCompiler compiler(tokenizer, generator.sizes.vocabulary_size);
    const auto constraint = compiler.start(*generator.added.back().grammar, {&token_eos, 1});
    return std::ranges::all_of(generator.script, [&](int32_t token) {
      const auto mask = constraint->allowed();
      return (!mask || allows_token(*mask, token)) && constraint->advance(token);
    });
  }

  // Runs the request with a model that samples uniformly from the allowed tokens, and returns its choice.
  Json random_choice(const std::string& request, Dice& dice) {
    says("");
    body_for(request);
    text::GrammarCompiler compiler(tokenizer, generator.sizes.vocabulary_size);
    const auto constraint = compiler.start(*generator.added.back().grammar, {&token_eos, 1});
    std::vector<int32_t>& script = generator.script = {};
    while (script.empty() || script.back() != token_eos) {
      const int32_t token = dice.between(0, generator.sizes.vocabulary_size - 1);
      if (!allows_token(*constraint->allowed(), token)) continue;
      script.push_back(token);
      constraint->advance(token);
    }
    return choice_for(request);
  }

  const Json note = Json::parse(R"({"name": "note", "arguments": {"text": "a<b>\n"}})");
  const Json nothing = Json::parse(R"({"name": "note_nothing", "arguments": {}})");
  const std::string required = with_tools(R"("tool_choice": "required")");
};

TEST_F(ConstrainedCalls, HaveTheTemplatesOwnForm) {
  const std::string named =
      with_tools(R"("tool_choice": {"type": "function", "function": {"name": "note"}})");
  for (const FormatSample& sample : format_samples()) {
    SCOPED_TRACE(sample.format.name);
    use(sample);
    const std::string one = written(Json::array({note})), two = written(Json::array({note, nothing}));
    EXPECT_TRUE(allows(required, one));
    EXPECT_EQ(allows(required, two), &sample.format != &llama_format());
    EXPECT_FALSE(allows(with_tools(R"("tool_choice": "required", "parallel_tool_calls": false)"), two));
    EXPECT_TRUE(allows(named, one));
    EXPECT_FALSE(allows(named, two));
    EXPECT_FALSE(allows(named, written(Json::array({nothing}))));
    for (const char* arguments :
         {"{}", R"({"text": "a", "x": 1})", R"({"text": "0123456789012345678901234567890"})"}) {
      const Json wrong = {{"name", "note"}, {"arguments", Json::parse(arguments)}};
      EXPECT_FALSE(allows(required, written(Json::array({wrong})))) << arguments;
    }
    EXPECT_FALSE(allows(required, ""));
    EXPECT_FALSE(allows(required, R"({"name": "note", "arguments": {"text": "a"}})"));
  }
}

TEST_F(ConstrainedCalls, WhateverTheMasksAllowIsReadAsValidCalls) {
  Dice dice(1);
  for (const FormatSample& sample : format_samples()) {
    SCOPED_TRACE(sample.format.name);
    use(sample);
    std::set<std::string> keys;
    for (int round = 0; round < 12; ++round) {
      const Json choice = random_choice(required, dice);
      ASSERT_EQ(choice["finish_reason"], "tool_calls") << choice;
      EXPECT_EQ(choice["message"]["content"], nullptr);
      for (const Json& function : functions_of(choice["message"])) {
        const Json& arguments = function["arguments"];
        EXPECT_EQ(arguments.contains("text"), function["name"] == "note");
        for (const auto& [key, value] : arguments.items()) {
          keys.insert(key);
          EXPECT_TRUE((key == "text" && text::count_characters(value.get<std::string>()) <= 30) ||
                      (key == "count" && value.is_number_integer() && value >= 1 && value <= 9) ||
                      (key == "tags" && value.is_array()) ||
                      (key == "done" && (value.is_boolean() || value.is_null())) ||
                      (key == "mood" && (value == "1" || value == "glad")))
              << arguments;
        }
      }
    }
    EXPECT_GT(keys.size(), 1);
  }
}

TEST_F(ConstrainedCalls, TaggedValuesCannotHoldTagsAndMayBePythons) {
  use(qwen3_coder_format());
  const auto call = [](std::string_view text, std::string_view done) {
    return fmt::format(
        "<tool_call>\n<function=note>\n<parameter=done>\n{}\n</parameter>\n<parameter=text>\n{}\n</"
        "parameter>\n"
        "</function>\n</tool_call>",
        done, text);
  };
  EXPECT_TRUE(allows(required, call("<<parameter </parameter", "True")));
  EXPECT_TRUE(allows(required, call("", "null")));
  EXPECT_FALSE(allows(required, call("a", "1")));
  EXPECT_FALSE(allows(required, call("<</parameter>", "true")));
  EXPECT_FALSE(allows(required, call("</<parameter=", "true")));
}

TEST_F(ConstrainedCalls, AStrictToolBindsItsArgumentsAndLeavesTextFree) {
  Json request = Json::parse(with_tools(R"("tool_choice": "auto")"));
  request["tools"][0]["function"]["strict"] = true;
  const Json wrong = Json::parse(R"([{"name": "note", "arguments": {"other": 1}}])");
  for (const FormatSample& sample : format_samples()) {
    SCOPED_TRACE(sample.format.name);
    use(sample);
    if (sample.special_tokens.empty() || sample.format.may_be_bare) {
      EXPECT_THAT(run_lines(request.dump()).at(0).at("error").dump(),
                  HasSubstr("no token marks the beginning"));
      continue;
    }
    EXPECT_TRUE(allows(request.dump(), "Any <s> text"));
    EXPECT_FALSE(allows(request.dump(), "Well. " + written(wrong)));
    EXPECT_TRUE(allows(request.dump(), "Well. " + written(Json::array({note}))));
    const Json message = message_for(request.dump());
    EXPECT_EQ(message.at("content"), "Well.");
    EXPECT_EQ(functions_of(message), Json::array({note}));
  }
}

TEST_F(ConstrainedCalls, AStrictToolIsFreeOnlyInsideTheReasoning) {
  use_template(template_with_calls(format_samples().front().calls),
               {"<tool_call>", "</tool_call>", "<think>", "</think>"});
  Json request = Json::parse(with_tools());
  request["tools"][0]["function"]["strict"] = true;
  const std::string wrong = written(Json::parse(R"([{"name": "note", "arguments": {"other": 1}}])"));
  context.chat.reasoning = find_reasoning_block("qwen3", &tokenizer);
  EXPECT_TRUE(allows(request.dump(), "\n<think>" + wrong + "</think>No."));
  EXPECT_FALSE(allows(request.dump(), "<think>Hm</think>" + wrong));
  // The reasoning parser reads these as the answer, so the calls would be returned.
  EXPECT_FALSE(allows(request.dump(), "Well. <think>" + wrong));
  EXPECT_FALSE(allows(request.dump(), "<think>Hm</think><think>" + wrong));
}

TEST_F(ConstrainedCalls, PatternsAndSetsHoldInEveryFormat) {
  const std::string request = chat_with(R"("tool_choice": "required", "tools": [{"name": "f", "strict": true,
      "parameters": {"properties": {"code": {"type": "string", "pattern": "^x"},
                                    "set": {"type": "array", "uniqueItems": true}}}}])");
  const auto call = [&](std::string_view arguments) {
    return written(Json::array({{{"name", "f"}, {"arguments", Json::parse(arguments)}}}));
  };
  const std::string line = Json::parse(request).dump();
  for (const FormatSample& sample : format_samples()) {
    SCOPED_TRACE(sample.format.name);
    use(sample);
    EXPECT_TRUE(allows(line, call(R"({"code": "x[\"<", "set": ["a", "b"]})")));
    EXPECT_FALSE(allows(line, call(R"({"code": "y"})")));
    EXPECT_FALSE(allows(line, call(R"({"code": "x[\"<", "set": ["a", "a"]})")));
  }
}

TEST_F(ConstrainedCalls, AFormatBindsOnlyTheText) {
  const std::string format = R"("response_format": {"type": "json_object"})";
  const Json unchecked = Json::parse(R"([{"name": "note", "arguments": {"other": 1}}])");
  for (const FormatSample& sample : format_samples()) {
    SCOPED_TRACE(sample.format.name);
    use(sample);
    const std::string call = written(unchecked);
    EXPECT_TRUE(allows(with_tools(format), call));
    EXPECT_EQ(functions_of(message_for(with_tools(format))), unchecked);
    EXPECT_TRUE(allows(with_tools(format), R"({"a": 1})"));
    EXPECT_FALSE(allows(with_tools(format), "Hello"));
    EXPECT_FALSE(allows(with_tools(format + R"(, "tool_choice": "required")"), R"({"a": 1})"));

    Json strict = Json::parse(with_tools(format));
    strict["tools"][0]["function"]["strict"] = true;
    EXPECT_EQ(allows(strict.dump(), call),
              &sample.format == &llama_format());  // Llama's call is also a valid JSON answer
  }
  use(mistral_args_format());
  const std::string quoting = R"({"a": "[TOOL_CALLS]note[ARGS]{}"})";
  generator.script = byte_tokens(quoting);
  generator.script.push_back(token_eos);
  EXPECT_EQ(message_for(with_tools(format))["content"], quoting);
}

TEST_F(ConstrainedCalls, FollowReasoningWhoseMarkersAreNoTokens) {
  use(hermes_format());
  const std::string call = written(Json::array({note}));
  context.chat.reasoning = find_reasoning_block("qwen3", &tokenizer);
  EXPECT_TRUE(allows(required, call));
  EXPECT_FALSE(allows(required, "<think>" + call));
  EXPECT_FALSE(allows(required, "<think>Hm</think>No"));
  EXPECT_TRUE(allows(required, "<think>Hm</think>\n\n" + call));
  const Json message = message_for(required);
  EXPECT_EQ(message["reasoning"], "Hm");
  EXPECT_EQ(functions_of(message), Json::array({note}));
}

TEST_F(ConstrainedCalls, RefusalsNameTheToolOrTheToken) {
  use(mistral_args_format());
  EXPECT_THAT(
      run_text(chat_with(R"("tool_choice": "required", "tools": [{"name": "f"},)"
                         R"( {"name": "g", "parameters": {"properties": {"a": {"maxContains": 1}}}}])")),
      HasSubstr(
          R"(tool_choice: the parameters of tools[1]: the keyword \"maxContains\" at \"#/properties/a/)"));
  EXPECT_THAT(run_text(with_tools(R"("tool_choice": "required", "stop_token_ids": [260])")),
              HasSubstr("token 260 before its end"));
}

}  // namespace
}  // namespace infer_dist::frontend
