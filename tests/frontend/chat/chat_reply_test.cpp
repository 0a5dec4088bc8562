#include "frontend/chat/chat_reply.h"

#include <array>

#include "tests/frontend/chat/chat_fixture.h"
#include "tests/support/random.h"

namespace infer_dist::frontend {
namespace {

class ChatReplies : public ChatFixture {
 protected:
  enum class Markers { tokens, special_tokens, spelled };
  static constexpr std::array all_markers = {Markers::tokens, Markers::special_tokens, Markers::spelled};

  void use_parser(const char* parser, Markers markers) {
    set_up({.reasoning_parser = parser}, markers == Markers::special_tokens);
    if (markers != Markers::spelled || *parser == '\0') return;
    // These tokens straddle the boundaries of the markers.
    tokenizer = byte_tokenizer({">\n\n", "m</"});
    context.chat.reasoning = find_reasoning_block(parser, &tokenizer);
  }

  std::string parts(std::string_view request) {
    const Json message = message_for(request);
    return Json{message["reasoning"], message["content"]}.dump();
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
      {"qwen3", "", "<think>Hm</thi", "Hm</thi", nullptr},
      {"qwen3", "", " <thi", nullptr, " <thi"},
      {"deepseek_r1", "", "</think>Yes", "", "Yes"},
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
    // Markers in an earlier message mean nothing.
    for (const auto& [content, markers] : {std::pair("<think>", Markers::tokens),
                                           {"</think>", Markers::tokens},
                                           {"<think>", Markers::spelled}}) {
      use_parser(each.parser, markers);
      says(each.output);
      const Json message = message_for(chat_with(
          fmt::format(R"("chat_template_kwargs": {{"opening": {}}})", Json(each.opening).dump()), content));
      EXPECT_EQ(message["reasoning"], each.reasoning);
      EXPECT_EQ(message["content"], each.content);
    }
  }
}

TEST_F(ChatReplies, ReasoningSurvivesSpecialMarkersAndContinuing) {
  set_up({.reasoning_parser = "qwen3"}, true);
  says("<think>Hm</think>Yes");
  EXPECT_EQ(parts(chat_with("")), R"(["Hm","Yes"])");
  EXPECT_EQ(parts(chat_with(R"("skip_special_tokens": false)")), R"(["Hm","Yes"])");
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

TEST_F(ChatReplies, StopStringsHoldForTheAnswerOnly) {
  for (const Markers markers : all_markers) {
    for (const char* parser : {"qwen3", "deepseek_r1"}) {
      use_parser(parser, markers);
      says("\n<think>\nQ: so\n\nhm</think>\n\nFive.\nQ: next");
      EXPECT_EQ(parts(chat_with(R"("stop": "Q:")")), R"(["Q: so\n\nhm","Five.\n"])");
      EXPECT_EQ(parts(chat_with(R"("stop": ["\n", "think", "mF"])")), R"(["Q: so\n\nhm","Five."])");
      EXPECT_EQ(parts(chat_with(R"("stop": "</think>")")), R"(["Q: so\n\nhm",""])");
      says("<think>Hm<s>more");
      EXPECT_EQ(parts(chat_with(R"("stop": "<s>")")), R"(["Hm",null])");
    }
    use_parser("qwen3", markers);
    says(" \nYes");
    EXPECT_EQ(parts(chat_with(R"("stop": "\n")")), R"([null," "])");
  }
}

TEST_F(ChatReplies, ACallInsideReasoningIsNone) {
  const std::string call = R"(<tool_call>{"name": "f", "arguments": {}}</tool_call>)";
  for (const Markers markers : all_markers) {
    use_parser("qwen3", markers);
    says(fmt::format("<think>{0}</think>Wait.\n{0}{0}", call));
    const Json message = message_for(chat_with(R"("tools": [{"name": "f"}], "parallel_tool_calls": false)"));
    EXPECT_EQ(message["reasoning"], call);
    EXPECT_EQ(message["content"], "Wait.");
    EXPECT_EQ(message["tool_calls"].size(), 1);
  }
}

TEST_F(ChatReplies, StreamedReasoningAddsUpToTheWhole) {
  constexpr std::array pieces = {"<think>", "</think>", "</thi", "<", ">\n\n", "\n", " ", "m", "é", "<s>"};
  Dice dice(2);
  for (int round = 0; round < 12; ++round) {
    use_parser(round % 2 == 0 ? "qwen3" : "deepseek_r1", all_markers.at(round % 3));
    const std::string request = chat_with(round < 6 ? "" : R"("stop": ["m\n", "<s> "])");
    const CompletionRequest parsed =
        parse_completion_request({Json::parse(request), request}, "1", context, generator.limits());
    for (int output = 0; output < 50; ++output) {
      std::string text = dice.one_in(2) ? "<think>" : "";
      for (int left = dice.between(0, 7); left > 0; --left)
        text += pieces.at(dice.between(0, pieces.size() - 1));
      says(text);
      Completion completion(parsed, &tokenizer);
      completion.start_choice();
      ReplyDeltas deltas;
      std::string reasoning, content;
      for (size_t at = 0; !completion.finished(); ++at) {
        completion.apply(0, {.tokens = {{generator.script.at(at)}}});
        std::string json;
        deltas.append(json, completion, 0, 0);
        const Json delta = Json::parse(json);
        reasoning += delta.value("reasoning", "");
        content += delta.value("content", "");
      }
      const ReasoningSplit whole = completion.choices()[0].parts();
      EXPECT_EQ(reasoning, whole.reasoning.value_or("")) << text;
      EXPECT_EQ(content, whole.answer.value_or("")) << text;
    }
  }
}

}  // namespace
}  // namespace infer_dist::frontend
