#include "frontend/chat/tool_calls.h"

#include <map>
#include <set>

#include "frontend/chat/argument_types.h"
#include "frontend/chat/chat_reply.h"
#include "tests/frontend/chat/tool_fixture.h"
#include "tests/support/random.h"

namespace infer_dist::frontend {
namespace {

class ToolCalls : public ToolFixture {
 protected:
  const Json two_calls = Json::parse(R"([
    {"name": "note", "arguments": {"text": "\n7 } ] </tool_call> é\"", "count": 7, "tags": [true], "done": null, "mood": "1"}},
    {"name": "note_nothing", "arguments": {}}])");

  // The message that a stream's deltas add up to, if the model writes `output`.
  Json streamed_message(const std::string& request, const std::vector<int32_t>& output) {
    const Json fields = Json::parse(request);
    Completion completion(parse_completion_request({fields, request}, "1", context, generator.limits()),
                          &tokenizer);
    completion.start_choice();
    ReplyDeltas deltas;
    Json message = {{"content", ""}};
    for (size_t at = 0; !completion.finished(); ++at) {
      completion.apply(0, {.tokens = {{output.at(at)}}});
      std::string json;
      deltas.append(json, completion, 0, 0);
      const Json delta = Json::parse(json);
      message["content"] = message["content"].get<std::string>() + delta["content"].get<std::string>();
      if (delta.contains("tool_calls")) message["tool_calls"] = delta["tool_calls"];
    }
    return message;
  }
};

TEST_F(ToolCalls, EachTemplateReadsBackWhatItWritesAndTakesItInTheNextTurn) {
  for (const FormatSample& sample : format_samples()) {
    SCOPED_TRACE(sample.format.name);
    use(sample);
    EXPECT_EQ(context.chat.call_format, &sample.format);
    says(written(two_calls));
    for (const char* fields : {R"("n": 1)", R"("skip_special_tokens": false)"}) {
      const Json choice = choice_for(with_tools(fields));
      EXPECT_EQ(choice["finish_reason"], "tool_calls");
      EXPECT_EQ(choice["message"]["content"], nullptr);
      ASSERT_EQ(functions_of(choice["message"]), two_calls);

      Json next = Json::parse(with_tools());
      next["messages"].push_back(choice["message"]);
      EXPECT_THAT(prompt_for(next.dump()), HasSubstr("note_nothing"));
    }
    for (const std::string& request : {with_tools(R"("tool_choice": "none")"), chat_with("")}) {
      EXPECT_FALSE(message_for(request).contains("tool_calls"));
    }
  }
}

TEST_F(ToolCalls, AnotherFormsCallsAreContent) {
  for (const FormatSample& writer : format_samples()) {
    use(writer);
    const std::string output = written(two_calls);
    for (const FormatSample& reader : format_samples()) {
      if (reader.format.take_calls == writer.format.take_calls) continue;
      use(reader);
      says(output);
      const Json choice = choice_for(with_tools(R"("skip_special_tokens": false)"));
      EXPECT_EQ(choice["message"]["content"], output) << reader.format.name;
      EXPECT_EQ(choice["finish_reason"], "stop");
    }
  }
}

TEST_F(ToolCalls, TextBesideCallsIsContent) {
  const std::string call = R"({"name": "note", "parameters": {"text": "a"}})";
  for (const auto& [format, output, content] :
       {std::tuple(&llama_format(), call + "\n\nAnything else?", "Anything else?"),
        {&llama_format(), "Wait.<|python_tag|>" + call + ";", "Wait."},
        {&hermes_format(), "Wait.\n<tool_call>" + call + "</tool_call>\n", "Wait."},
        {&mistral_list_format(), "Wait.[TOOL_CALLS] [" + call + "]", "Wait."},
        {&mistral_call_id_format(), R"(Wait.[TOOL_CALLS]note[ARGS]{"text": "a"})", "Wait."}}) {
    use(*format);
    says(output);
    const Json message = message_for(with_tools());
    EXPECT_EQ(message["content"], content) << output;
    EXPECT_EQ(message["tool_calls"][0]["function"],
              (Json{{"name", "note"}, {"arguments", R"({"text": "a"})"}}));
  }
  EXPECT_EQ(Json::parse(read_file(folder / "results.jsonl.meta.json"))["counts"]["finish_reasons"],
            (Json{{"tool_calls", 1}}));
}

TEST_F(ToolCalls, WhatIsNotAWholeCallStaysText) {
  const std::string coder = "<tool_call>\n<function=note>\n<parameter=text>\na\n";
  for (const auto& [format, output] : std::vector<std::pair<const ToolCallFormat*, std::string>>{
           {&llama_format(), R"({"name": "other", "parameters": {}})"},
           {&llama_format(), R"({"name": "note", "parameters": 1})"},
           {&llama_format(), R"(Like {"name": "note", "parameters": {}})"},
           {&llama_format(), " "},
           {&llama_format(), ""},
           {&hermes_format(), R"({"name": "note", "arguments": {}})"},
           {&hermes_format(), R"(<tool_call>{"name": "note", "arguments": {a}}</tool_call>)"},
           {&hermes_format(),
            R"(<tool_call>{"name": "note", "arguments": {}}</tool_call><tool_call>{"name")"},
           {&mistral_args_format(), "[TOOL_CALLS]notes[ARGS]{}"},
           {&qwen3_coder_format(), coder + "</parameter>\n"},
           {&qwen3_coder_format(),
            coder + "<parameter=count>\n1\n</parameter>\n</function>\n</tool_call>"}}) {
    use(*format);
    says(output);
    const Json choice = choice_for(with_tools());
    EXPECT_EQ(choice["message"], (Json{{"role", "assistant"}, {"content", output}, {"reasoning", nullptr}}));
    EXPECT_EQ(choice["finish_reason"], "stop");
  }
  use(llama_format());
  says(R"({"name": "note", "parameters": {}};)");
  EXPECT_EQ(choice_for(with_tools(R"("max_tokens": 34)"))["finish_reason"], "length");
}

TEST_F(ToolCalls, WithoutParallelCallsTheModelIsStoppedAfterItsFirst) {
  for (const FormatSample& sample : format_samples()) {
    use(sample);
    says(written(two_calls));
    const Json choice = choice_for(with_tools(R"("parallel_tool_calls": false, "return_token_ids": true)"));
    EXPECT_EQ(choice["finish_reason"], "tool_calls");
    EXPECT_EQ(functions_of(choice["message"]), Json::array({two_calls[0]})) << sample.format.name;
    const std::string generated = tokenizer.decode(choice["token_ids"].get<std::vector<int32_t>>(), false);
    EXPECT_THAT(generated, testing::Not(HasSubstr("note_nothing")));
  }
}

TEST_F(ToolCalls, IdsDifferAndRepeat) {
  for (const ToolCallFormat* format : {&hermes_format(), &mistral_list_format()}) {
    use(*format);
    says(written(two_calls));
    const std::string input = with_tools(R"("n": 2)") + "\n" + with_tools(R"("n": 2)");
    const std::string output = run_text(input);
    std::set<std::string> ids;
    for (const Json& result : parse_lines(output)) {
      for (const Json& choice : result["response"]["body"]["choices"]) {
        for (const Json& call : choice["message"]["tool_calls"]) ids.insert(call["id"].get<std::string>());
      }
    }
    EXPECT_EQ(ids.size(), 8);
    EXPECT_EQ(run_text(input), output);
  }
}

TEST_F(ToolCalls, DamagedCallsAreValidOrUntouchedAndStreamAlike) {
  constexpr std::string_view damage = "\"\\{}[] ;<>\n";
  Dice dice(7);
  for (const FormatSample& sample : format_samples()) {
    use(sample);
    const std::string whole = written(Json::parse(R"([{"name": "note", "arguments": {"text": "}"}},
                                                      {"name": "note", "arguments": {"tags": []}}])"));
    int found = 0;
    for (int round = 0; round < 30; ++round) {
      std::string text = (dice.one_in(3) ? "So [ <" : "") + whole;
      text.replace(dice.between(0, static_cast<int32_t>(text.size()) - 1), dice.between(0, 2),
                   dice.between(0, 1), damage[dice.between(0, damage.size() - 1)]);
      SCOPED_TRACE(text);
      says(text);
      const std::string request = with_tools(fmt::format(R"("parallel_tool_calls": {})", dice.one_in(2)));
      const Json message = message_for(request), streamed = streamed_message(request, generator.script);
      const Json functions = functions_of(message);  // checks that the arguments parse
      EXPECT_TRUE(!functions.empty() || message["content"] == text);
      EXPECT_EQ(functions_of(streamed), functions);
      EXPECT_EQ(streamed["content"], message["content"].is_null() ? Json("") : message["content"]);
      found += functions.empty() ? 0 : 1;
    }
    EXPECT_GT(found, 2) << sample.format.name;
  }
}

TEST_F(ToolCalls, ATemplateThatRendersNoCallsHasTheFormThatItDescribes) {
  use_template("Call tools between <tool_call> and </tool_call>." + template_with_calls(""));
  EXPECT_EQ(context.chat.call_format, &hermes_format());
  use_template("Call like this: <tool_call>\n<function=name>" + template_with_calls(""));
  EXPECT_EQ(context.chat.call_format, &qwen3_coder_format());
}

TEST_F(ToolCalls, ToolsAreRefusedWhereCallsCouldNotBeParsed) {
  for (const auto& [calls, cause] : std::vector<std::pair<std::string, std::string>>{
           {"", "does not show how the model writes tool calls"},
           {"<tool_call>{{ f.name }}<arg>{{ f.arguments.text }}</tool_call>",
            R"(cannot be parsed: "<tool_call>probe<arg>)"},
           {"<call>{{ f | tojson }}", R"(cannot be parsed: "<call>{)"}}) {
    use_template(template_with_calls("{% set f = message.tool_calls[0].function %}" + calls));
    const Json error = run_lines(with_tools()).at(0).at("error");
    EXPECT_EQ(error["code"], "unsupported_request");
    EXPECT_THAT(error["message"].get<std::string>(), HasSubstr(cause));
    for (const char* harmless : {R"("tool_choice": "none")", R"("max_tokens": 0)"}) {
      EXPECT_THAT(outcomes(run_lines(with_tools(harmless))), ElementsAre("ok"));
    }
  }
}

TEST_F(ToolCalls, PublishedTemplatesHaveTheFormsOfTheirModels) {
  const std::filesystem::path samples = "../shared/samples/chat-templates/llama.cpp";
  if (!is_directory(samples)) GTEST_SKIP() << samples << " is absent";
  const std::map<std::string, const ToolCallFormat*> by_part_of_name = {
      {"Bielik", &hermes_format()},
      {"MiMo-VL", &hermes_format()},
      {"NousResearch-Hermes", &hermes_format()},
      {"Qwen-Q", &hermes_format()},
      {"Reka-Edge", &hermes_format()},
      {"granite-4", &hermes_format()},
      {"Qwen3-Coder", &qwen3_coder_format()},
      {"Qwen3.5", &qwen3_coder_format()},
      {"Nemotron-3", &qwen3_coder_format()},
      {"StepFun3.5", &qwen3_coder_format()},
      {"meta-llama", &llama_format()},
      {"Mistral-Nemo", &mistral_list_format()},
      {"Mistral-Small-3.2", &mistral_call_id_format()},
      {"Ministral-3", &mistral_args_format()},
      {"Devstral", &mistral_args_format()}};
  for (const auto& entry : std::filesystem::directory_iterator(samples)) {
    const std::string name = entry.path().filename();
    const ToolCallFormat* expected = nullptr;
    for (const auto& [part, format] : by_part_of_name)
      expected = name.find(part) != name.npos ? format : expected;
    const ChatContext chat =
        make_chat_context({},
                          {.template_jinja = read_file(entry.path()),
                           .tokenizer_config = R"({"bos_token": "<s>", "eos_token": "</s>"})"},
                          &tokenizer);
    EXPECT_EQ(chat.call_format, expected) << name << ": " << chat.call_format_refusal;
  }
}

TEST(ArgumentTypes, FollowTheSchema) {
  struct Case {
    const char* schema;
    const char* text;
    const char* json;
  };
  for (const Case& each :
       std::vector<Case>{{R"({"type": "string", "format": "date"})", "12", R"("12")"},
                         {R"({"type": "string"})", " null", R"(" null")"},
                         {R"({"type": "string"})", R"("a")", R"("\"a\"")"},
                         {R"({"type": "str"})", "12", R"("12")"},
                         {R"({"type": "int"})", "12", "12"},
                         {R"({"type": "integer"})", " 12345678901234567890123 ", "12345678901234567890123"},
                         {R"({"type": "integer"})", "007", R"("007")"},
                         {R"({"type": "boolean"})", "True", "true"},
                         {R"({"type": "object"})", R"({"b": 1.50, "a": []})", R"({"b": 1.50, "a": []})"},
                         {R"({"enum": ["1", "2"]})", "1", R"("1")"},
                         {R"({"const": 1})", "1", "1"},
                         {R"({"anyOf": [{"type": "string"}, {"type": "null"}]})", "None", "null"},
                         {R"({"oneOf": [{"type": "string"}, {"type": "null"}]})", "1", R"("1")"},
                         {R"({"type": ["string", "integer"], "multipleOf": 5})", "12", R"("12")"},
                         {R"({"type": ["string", "integer"], "multipleOf": 5})", "15", "15"},
                         {R"({"allOf": [{"$ref": "#/$defs/text"}]})", "1", R"("1")"},
                         {R"({"$ref": "#/properties/a"})", "[1]", "[1]"},
                         {"{}", "", R"("")"}}) {
    const text::JsonNode schema = text::JsonNode::parse(fmt::format(
        R"({{"properties": {{"a": {}}}, "$defs": {{"text": {{"type": "string"}}}}}})", each.schema));
    EXPECT_EQ(typed_argument(schema, "a", each.text), each.json) << each.schema;
  }
  EXPECT_EQ(
      typed_argument(text::JsonNode::parse(R"({"additionalProperties": {"type": "string"}})"), "a", "1"),
      R"("1")");
}

}  // namespace
}  // namespace infer_dist::frontend
