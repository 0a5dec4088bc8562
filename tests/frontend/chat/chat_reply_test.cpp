#include <random>
#include <set>

#include "frontend/chat/tool_calls.h"
#include "tests/frontend/chat/chat_fixture.h"

namespace infer_dist {
namespace {

class ChatReplies : public ChatFixture {
 protected:
  static std::string with_tools(std::string_view fields = R"("n": 1)") {
    return chat_with(
        fmt::format(R"("tools": [{{"function": {{"name": "f"}}}}, {{"name": "g"}}], {})", fields));
  }
};

TEST_F(ChatReplies, ThinkingGoesToReasoning) {
  struct Case {
    const char* parser;
    const char* opening;  // what the template ends with
    const char* output;
    Json reasoning;
    Json content;
  };
  const std::vector<Case> cases = {
      {"qwen3", "", "<think>\nHm é\n</think>\n\n Yes\n", "Hm é", " Yes\n"},
      {"qwen3", "", "\n <think></think>", "", ""},
      {"qwen3", "", "\nYes <think>a</think>b", nullptr, "\nYes <think>a</think>b"},
      {"qwen3", "", "<think>a<think>b</think>c</think>", "a<think>b", "c</think>"},
      {"qwen3", "", "<think>Hm", "Hm", nullptr},
      {"qwen3", "<think>\n", "Hm</think>Yes", "Hm", "Yes"},
      {"qwen3", "<think>\n\n</think>\n\n", "<think>a</think>", nullptr, "<think>a</think>"},
      {"deepseek_r1", "", "Hm</think>Yes", "Hm", "Yes"},
      {"deepseek_r1", "", "<think>Hm</think>Yes", "Hm", "Yes"},
      {"deepseek_r1", "<think>\n", "Hm", "Hm", nullptr},
      {"deepseek_r1", "</think>", "Yes", nullptr, "Yes"},
      {"", "", "<think>a</think>b", nullptr, "<think>a</think>b"},
  };
  for (const Case& each : cases) {
    SCOPED_TRACE(each.output);
    set_up({.reasoning_parser = each.parser});
    says(each.output);
    // Markers in an earlier message mean nothing.
    for (const char* content : {"<think>", "</think>"}) {
      const Json message = message_for(chat_with(
          fmt::format(R"("chat_template_kwargs": {{"opening": {}}})", Json(each.opening).dump()), content));
      EXPECT_EQ(message["reasoning"], each.reasoning);
      EXPECT_EQ(message["content"], each.content);
    }
  }
}

TEST_F(ChatReplies, ReasoningSurvivesSpecialMarkersStopStringsAndContinuing) {
  set_up({.reasoning_parser = "qwen3"}, true);
  says("<think>Hm</think>Yes");
  const auto parts = [&](std::string_view request) {
    const Json message = message_for(request);
    return Json{message["reasoning"], message["content"]}.dump();
  };
  EXPECT_EQ(parts(chat_with("")), R"(["Hm","Yes"])");
  EXPECT_EQ(parts(chat_with(R"("skip_special_tokens": false)")), R"(["Hm","Yes"])");
  EXPECT_EQ(parts(chat_with(R"("stop": "mY")")), R"(["H",""])");
  EXPECT_EQ(parts(chat_with(R"("max_tokens": 2)")), R"(["H",null])");

  says("a</think>b");
  const auto continuing = [&](std::string_view content) {
    return parts(fmt::format(
        R"({{"continue_final_message": true, "messages": [{{"role": "assistant", "content": "{}"}}]}})",
        content));
  };
  EXPECT_EQ(continuing("<think>So "), R"(["a","b"])");
  EXPECT_EQ(continuing("<think>So</think>"), R"([null,"ab"])");
  EXPECT_EQ(continuing("So"), R"([null,"ab"])");
  EXPECT_EQ(choice_for(R"({"prompt": "<think>"})")["text"], "ab");
}

TEST_F(ChatReplies, CallsComeBackInBothForms) {
  set_up({.reasoning_parser = "qwen3"});
  const std::string arguments = R"({"z": "}</tool_call>\"", "a": [1.50]})";
  const std::string qwen =
      "<think><tool_call></think>Wait.\n<tool_call>\n{\"name\": \"f\", \"arguments\": " + arguments +
      "}\n</tool_call>\n<tool_call>{\"arguments\": {}, \"name\": \"g\"}</tool_call>";
  const std::string llama =
      R"(<|python_tag|>{"name": "f", "parameters": )" + arguments + R"(}; {"name": "g", "parameters": {}})";
  for (const auto& [output, content] : {std::pair(qwen, Json("Wait.")), std::pair(llama, Json())}) {
    says(output);
    const Json choice = choice_for(with_tools());
    EXPECT_EQ(choice["finish_reason"], "tool_calls");
    EXPECT_EQ(choice["message"]["content"], content);
    const Json& calls = choice["message"]["tool_calls"];
    ASSERT_EQ(calls.size(), 2);
    EXPECT_EQ(calls[0]["type"], "function");
    EXPECT_EQ(calls[0]["function"], (Json{{"name", "f"}, {"arguments", arguments}}));
    EXPECT_EQ(calls[1]["function"], (Json{{"name", "g"}, {"arguments", "{}"}}));
    EXPECT_EQ(Json::parse(read_file(folder / "results.jsonl.meta.json"))["counts"]["finish_reasons"],
              (Json{{"tool_calls", 1}}));

    EXPECT_EQ(message_for(with_tools(R"("parallel_tool_calls": false)"))["tool_calls"].size(), 1);
    for (const std::string& request : {with_tools(R"("tool_choice": "none")"), chat_with("")}) {
      EXPECT_FALSE(message_for(request).contains("tool_calls"));
    }
  }
}

TEST_F(ChatReplies, CallIdsDifferAndRepeat) {
  says(R"({"name": "f", "parameters": {}} {"name": "f", "parameters": {}})");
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

TEST_F(ChatReplies, WhatIsNotAWholeCallStaysText) {
  for (const char* output :
       {R"({"name": "h", "parameters": {}})", R"({"name": "f", "parameters": 1})",
        R"({"name": "f", "parameters": {}} is a call)", R"([{"name": "f", "parameters": {}}])",
        R"(<tool_call>{"name": "f", "arguments": {a}}</tool_call>)",
        R"(<tool_call>{"name": "f", "arguments": {}}</tool_call><tool_call>{"name": "f")", " ", ""}) {
    says(output);
    const Json choice = choice_for(with_tools());
    EXPECT_EQ(choice["message"], (Json{{"role", "assistant"}, {"content", output}, {"reasoning", nullptr}}));
    EXPECT_EQ(choice["finish_reason"], "stop");
  }
  says(R"({"name": "f", "parameters": {}};)");
  EXPECT_EQ(choice_for(with_tools(R"("max_tokens": 31)"))["finish_reason"], "length");
}

TEST(ToolCalls, DamagedCallsAreValidOrUntouched) {
  const std::vector<std::string> names = {"f"};
  std::mt19937 random(7);
  int found = 0;
  for (int round = 0; round < 2000; ++round) {
    std::string text = round % 2 == 0
                           ? R"(a<tool_call> {"name": "f", "arguments": {"k": ["\"}"]}} </tool_call>)"
                           : R"({"name": "f", "parameters": {"k": ["\"}"]}}; )";
    text.replace(random() % text.size(), random() % 3, random() % 2, "\"\\{}[] ;<"[random() % 9]);
    const CallingText result = find_tool_calls(text, names);
    for (const ToolCall& call : result.calls) EXPECT_TRUE(Json::accept(call.arguments)) << text;
    EXPECT_TRUE(!result.calls.empty() || result.text == text) << text;
    found += result.calls.empty() ? 0 : 1;
  }
  EXPECT_GT(found, 200);
}

}  // namespace
}  // namespace infer_dist
