#include <random>

#include "frontend/protocol/json_text.h"
#include "tests/frontend/chat/chat_fixture.h"

namespace infer_dist::frontend {
namespace {

class ChatRequests : public ChatFixture {};

TEST_F(ChatRequests, BothFormsGiveAChatCompletion) {
  says("Yes");
  for (const std::string& line :
       {chat_with(""), R"({"url": "/v1/chat/completions", "body": )" + chat_with("") + "}"}) {
    Json body = body_for(line);
    EXPECT_THAT(body["id"].get<std::string>(), testing::StartsWith("chatcmpl-"));
    body.erase("id");
    EXPECT_EQ(body, Json::parse(R"({"object": "chat.completion", "created": 1700000000, "model": "tiny",
      "choices": [{"index": 0, "message": {"role": "assistant", "content": "Yes", "reasoning": null},
                   "logprobs": null, "finish_reason": "stop"}],
      "usage": {"prompt_tokens": 32, "completion_tokens": 4, "total_tokens": 36}})"));
  }
  EXPECT_THAT(log.text(), testing::Not(HasSubstr("warning")));
}

TEST_F(ChatRequests, ThereIsOneBos) {
  for (const char* fields : {"", R"("add_special_tokens": true)"}) {
    EXPECT_EQ(prompt_for(chat_with(fields)), "<s>2023-11-14\nuser: Hi.\nassistant:");
  }
  set_up({.chat_template = "{{ messages[0].content }}"});
  EXPECT_EQ(prompt_for(chat_with("", "ee")), "ee");
  EXPECT_EQ(prompt_for(chat_with(R"("add_special_tokens": true)")), "<s>Hi");
}

TEST_F(ChatRequests, ContentIsOnlyData) {
  const std::string content = "{{ bos_token }}{% for %}{# %s {}";
  EXPECT_THAT(prompt_for(chat_with("", content)), HasSubstr("user: " + content + "."));
}

TEST_F(ChatRequests, ADeveloperIsTheSystemAndAnUnknownRoleFails) {
  set_up({.chat_template = "{% for m in messages if m.role in ['system', 'user'] %}{{ m.role }}: {{ "
                           "m.content }}{% endfor %}"});
  EXPECT_EQ(prompt_for(R"({"messages": [{"role": "developer", "content": "Be brief"}]})"),
            "system: Be brief");
  const Json error =
      run_lines(R"({"messages": [{"role": "user", "content": "a"}, {"role": "human", "content": "b"}]})")
          .at(0)
          .at("error");
  EXPECT_EQ(error["code"], "unsupported_request");
  EXPECT_EQ(error["message"],
            R"(line 1: the chat template leaves out messages[1]: it does not know the role "human")");
}

TEST_F(ChatRequests, DocumentsReachTheTemplateFromEitherPlace) {
  set_up({.chat_template = "{{ documents }}{{ messages[0].content }}"});
  const std::string documents = R"("documents": [{"text": "a"}])";
  EXPECT_EQ(prompt_for(chat_with(documents)), "[{'text': 'a'}]Hi");
  EXPECT_EQ(prompt_for(chat_with(R"("chat_template_kwargs": {"unread": 1, )" + documents + "}")),
            "[{'text': 'a'}]Hi");
}

TEST_F(ChatRequests, TruncationFromTheRightKeepsTheBeginningOfTheLastUserMessage) {
  set_up({.chat_template = "[{{ messages[0].content }}]"});
  const auto cut = [&](std::string_view side, int keep) {
    return prompt_for(
        fmt::format(R"({{"messages": [{{"role": "user", "content": [{{"text": "xé"}}, {{"text": "yz"}}]}}], )"
                    R"("truncation_side": "{}", "truncate_prompt_tokens": {}}})",
                    side, keep));
  };
  EXPECT_EQ(cut("right", 8), "[xé\nyz]");
  EXPECT_EQ(cut("right", 7), "[xé\ny]");
  EXPECT_EQ(cut("right", 5), "[xé]");
  EXPECT_EQ(cut("right", 4), "[x]");
  EXPECT_EQ(cut("left", 4), "[yz]");
}

TEST_F(ChatRequests, ToolsAndCallsReachTheTemplateInTheirOrder) {
  const std::string request =
      R"({"tools": [{"name": "f", "a": 1.0}], "chat_template_kwargs": {"opening": [true]},
    "messages": [{"role": "user", "content": [{"type": "text", "text": "a"}, {"type": "text", "text": "b"}]},
      {"role": "assistant", "content": null, "tool_calls": [{"function": {"name": "f", "arguments": "{\"z\":1,\"y\":2}"}}]},
      {"role": "tool", "content": "3", "tool_calls": null}])";
  const std::string messages = "user: a\nb.\nassistant:  f{'z': 1, 'y': 2}.\ntool: 3.\nassistant:[True]";
  EXPECT_EQ(prompt_for(compact_json(request + "}")),
            "<s>2023-11-14\ntool: {\"name\": \"f\", \"a\": 1.0}\n" + messages);
  EXPECT_EQ(prompt_for(compact_json(request + R"(, "tool_choice": "none"})")), "<s>2023-11-14\n" + messages);
}

TEST_F(ChatRequests, AFinalMessageIsContinuedAndEchoed) {
  says(" is");
  const std::string messages = R"({"messages": [{"role": "assistant", "content": "It "}], )";
  EXPECT_EQ(prompt_for(messages + R"("continue_final_message": true})"), "<s>2023-11-14\nassistant: It");
  EXPECT_EQ(prompt_for(messages + R"("add_generation_prompt": false})"), "<s>2023-11-14\nassistant: It.\n");
  EXPECT_EQ(message_for(messages + R"("continue_final_message": true})")["content"], " is");
  EXPECT_EQ(message_for(messages + R"("continue_final_message": true, "echo": true})")["content"], "It  is");
  EXPECT_EQ(message_for(chat_with(R"("echo": true)"))["content"], " is");
}

TEST_F(ChatRequests, LogprobsHaveTheChatForm) {
  set_up({.chat_template = "{{ messages[0].content }}"});
  generator.script = {0xc3};
  EXPECT_EQ(
      choice_for(chat_with(R"("logprobs": true, "top_logprobs": 1, "max_tokens": 1)", "xyz"))["logprobs"],
      Json::parse(R"({"content": [{"token": "bytes:\\xc3", "bytes": [195], "logprob": -1.0,
                            "top_logprobs": [{"token": "A", "bytes": [65], "logprob": -0.5}]}]})"));
  const Json scored =
      choice_for(chat_with(R"("logprobs": true, "echo": true, "max_tokens": 0, "logprob_start_len": 3)",
                           "wxyab"))["logprobs"]["content"];
  ASSERT_EQ(scored.size(), 4);
  EXPECT_EQ(scored[2], Json::parse(R"({"token": "y", "bytes": [121], "logprob": null, "top_logprobs": []})"));
  EXPECT_EQ(scored[3],
            Json::parse(R"({"token": "ab", "bytes": [97, 98], "logprob": -1.0, "top_logprobs": []})"));
}

TEST_F(ChatRequests, TruncationKeepsTheTemplateAndTheEndOfTheLastUserMessage) {
  std::mt19937 random(5);
  const std::string before = "<s>2023-11-14\nsystem: Rules.\nuser: First.\nuser: ";
  const std::string after = ".\ntool: Last.\nassistant:";
  const auto length = [&](const std::string& text) { return std::ssize(tokenizer.encode(text, false)); };
  for (int round = 0; round < 20; ++round) {
    std::array<std::string, 2> parts;
    for (std::string& part : parts) {
      while (part.size() < 30) part += std::array{"ab", "c", "é", "🙂"}[random() % 4];
    }
    const std::string content = parts[0] + "\n" + parts[1];
    const int64_t keep = length(before + after) + static_cast<int64_t>(random() % length(content));
    const Json body = body_for(compact_json(fmt::format(R"({{"truncate_prompt_tokens": {}, "messages": [
        {{"role": "system", "content": "Rules"}}, {{"role": "user", "content": "First"}},
        {{"role": "user", "content": [{{"text": "{}"}}, {{"text": "{}"}}]}}, {{"role": "tool", "content": "Last"}}]}})",
                                                        keep, parts[0], parts[1])));
    const std::string prompt = tokenizer.decode(generator.added.back().prompt, false);
    ASSERT_THAT(prompt, testing::AllOf(testing::StartsWith(before), testing::EndsWith(after)));
    EXPECT_THAT(content + after, testing::EndsWith(prompt.substr(before.size())));
    // The slack is for a character of up to four tokens, or the newline between two parts.
    EXPECT_THAT(length(prompt), testing::AllOf(testing::Le(keep), testing::Ge(keep - 4)));
    EXPECT_EQ(body["truncated_prompt_tokens"],
              length(before) + length(content) + length(after) - length(prompt));
  }
  const Json body = body_for(chat_with(R"("truncate_prompt_tokens": -1)", std::string(100000, 'c')));
  EXPECT_EQ(body["usage"]["prompt_tokens"], 400 - 200);
}

TEST_F(ChatRequests, TheDateStaysAcrossAResume) {
  write_text(input_path, chat_with("") + "\n" + chat_with("") + "\n");
  generator.capacity = 1;
  generator.before_step = [&] {
    if (generator.added.size() == 2) throw Error("the engine fails");
  };
  EXPECT_THROW(run_job(), Error);
  setenv("SOURCE_DATE_EPOCH", "1800000000", 1);
  ScriptedGenerator next;
  next.sizes = generator.sizes;
  BatchJob(options).run(context, next);
  ASSERT_EQ(next.added.size(), 1);
  EXPECT_THAT(tokenizer.decode(next.added[0].prompt, true), testing::StartsWith("2023-11-14"));
}

TEST_F(ChatRequests, FaultsNameTheirCause) {
  const auto expect_error = [&](const std::string& line, std::string_view code, const char* cause) {
    const Json error = run_lines(line).at(0).at("error");
    ASSERT_NE(error, nullptr) << line;
    EXPECT_EQ(error["code"], code) << line;
    EXPECT_THAT(error["message"].get<std::string>(), HasSubstr(cause));
  };
  const auto only = [](std::string_view message) { return fmt::format(R"({{"messages": [{}]}})", message); };
  for (const auto& [line, cause] : std::vector<std::pair<std::string, const char*>>{
           {only(""), "not empty"},
           {R"({"messages": "Hi"})", "must be a list"},
           {only("1"), "messages[0] must be an object with a role"},
           {only(R"({"role": "user"})"), "messages[0].content"},
           {only(R"({"role": "user", "content": ["a"]})"), "must have a text"},
           {only(R"({"role": "assistant", "tool_calls": 1})"), "tool_calls must be a list"},
           {only(R"({"role": "assistant", "tool_calls": [{"function": {"name": "f", "arguments": "{"}}]})"),
            "not JSON"},
           {only(R"({"role": "bot", "content": ""})"), R"(line 8 of the template: it raises "no role bot")"},
           {chat_with(R"("prompt": "x")"), "either a prompt"},
           {R"({"url": "/v1/completions", "body": )" + chat_with("") + "}", "either a prompt"},
           {R"({"url": "/v1/chat/completions", "body": {"prompt": "x"}})", "either a prompt"},
           {chat_with(R"("tools": [{"type": "web_search"}])"), "tools[0]"},
           {chat_with(R"("tool_choice": "required")"), "tool_choice must be"},
           {chat_with(R"("tools": [{"name": "f"}], "tool_choice": {"function": {"name": "g"}})"),
            "tool_choice must be"},
           {chat_with(R"("tools": "f")"), "tools must be a list"},
           {chat_with(R"("chat_template_kwargs": [1])"), "must be an object"},
           {chat_with(R"("chat_template_kwargs": {"messages": []})"), "messages belongs beside"},
           {chat_with(R"("continue_final_message": true, "add_generation_prompt": true)"), "exclude"},
           {chat_with(R"("documents": ["a"])"), "documents must be a list of objects"},
           {chat_with(R"("documents": [], "chat_template_kwargs": {"documents": []})"), "not both"},
           {chat_with(R"("truncation_side": "middle")"), "truncation_side must be"},
           {chat_with(R"("logprobs": 2)"), "true or false"},
           {chat_with(R"("top_logprobs": 2)"), "unless logprobs is true"},
           {chat_with(R"("logprobs": true, "top_logprobs": 21)"), "0 to 20"}}) {
    expect_error(line, "invalid_request", cause);
  }
  expect_error(only(R"({"role": "user", "content": [{"type": "image_url"}]})"), "unsupported_request",
               "image_url");
  expect_error(chat_with(R"("documents": [{"text": "a"}])"), "unsupported_request",
               "documents is not supported");
  expect_error(chat_with(R"("chat_template": "x")"), "unsupported_request", "--chat-template");
  expect_error(chat_with("", std::string(400, 'c')), "context_length_exceeded", "430 tokens");
  expect_error(chat_with(R"("truncate_prompt_tokens": 9)"), "context_length_exceeded", "30 tokens without");
  expect_error(R"({"messages": [{"role": "system", "content": ""}], "truncate_prompt_tokens": 9})",
               "context_length_exceeded", "no user message");

  set_up({.chat_template = "{{ messages[0].content[:1] }}{{ 1 | pprint if odd }}{% macro m() %}{{ m() }}{% "
                           "endmacro %}{{ m() if endless }}"});
  expect_error(chat_with("", ""), "invalid_request", "the prompt is empty");
  expect_error(chat_with(R"("continue_final_message": true)"), "invalid_request", "leaves out");
  expect_error(chat_with(R"("tools": [{"name": "f"}])"), "unsupported_request", "would leave them out");
  expect_error(chat_with(R"("chat_template_kwargs": {"odd": 1})"), "unsupported_request", "pprint");
  expect_error(chat_with(R"("chat_template_kwargs": {"endless": 1})"), "request_too_large", "1000 deep");

  context.chat = make_chat_context({}, {}, &tokenizer);
  expect_error(chat_with(""), "unsupported_request",
               "no chat template; send prompts, or give --chat-template");
  context.chat = make_chat_context({}, {.template_jinja = "{% import 'a' %}"}, &tokenizer);
  expect_error(chat_with(""), "unsupported_request", R"(the tag "import")");
  EXPECT_THAT(outcomes(run_lines(R"({"prompt": "x"})")), ElementsAre("ok"));
  context.chat = make_chat_context({}, {.template_jinja = "x"}, nullptr);
  expect_error(chat_with(""), "unsupported_request", "need a tokenizer");
}

}  // namespace
}  // namespace infer_dist::frontend
