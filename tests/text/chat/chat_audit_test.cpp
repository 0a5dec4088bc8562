// What reaches a prompt. tests/end_to_end/text/test_chat_templates.py has whole templates of several styles.

#include <gmock/gmock.h>

#include "tests/support/errors.h"
#include "text/chat/chat_template.h"
#include "text/jinja/error.h"
#include "text/jinja/json.h"

namespace infer_dist::text {
namespace {

// `fields` are the members of a request. The prompt has «» around what came from the request.
std::string audited_prompt(const std::string& source, std::string_view fields) {
  jinja::Arena arena;
  const jinja::Value request = jinja::read_json(arena, fmt::format("{{{}}}", fields)).value();
  const auto field = [&](std::string_view name) { return jinja::member_of(arena, request, name); };
  const Chat chat{.messages = read_messages(arena, field("messages")),
                  .tools = field("tools"),
                  .continue_final_message = field("continue_final_message").is_true(),
                  .documents = field("documents")};
  ChatPrompt prompt = ChatTemplate({source}).prompt(chat, 0);
  for (auto each = prompt.untrusted.rbegin(); each != prompt.untrusted.rend(); ++each) {
    prompt.text.insert(each->end, "»").insert(each->begin, "«");
  }
  return prompt.text;
}

void expect_refusal(const std::string& source, std::string_view fields, const char* cause) {
  EXPECT_THAT([&] { audited_prompt(source, fields); }, throws_naming<jinja::TemplateError>(cause)) << fields;
}

const char* const each_content = "{% for m in messages %}{{ m.content }};{% endfor %}";

TEST(ChatAudit, ContentIsFollowedThroughEveryOperation) {
  for (const auto& [expression, expected] : std::vector<std::pair<std::string, std::string>>{
           {"'<' + c + '>' ~ c", "<« aß\"b »>« aß\"b »"},
           {"('<' + c + '>') | trim('<> ')", "«aß\"b»"},
           {"('<' + c + '>')[2:4]", "«aß»"},
           {"('<' + c + '>')[::-1]", ">« b\"ßa »<"},
           {"('<' + c + '>').rsplit('\"', 1) | join('|')", "<« aß»|«b »>"},
           {"('<' + c + '>') | replace('ß', '-')", "<« a»-«\"b »>"},
           {"('ŉ' + c + 'x') | upper", "ʼN« ASS\"B »X"},
           {"('x' + c + 'x') | title", "X« Aß\"b »X"},
           {"('\n' + c + '\n') | tojson(true)", R"("\n« a\u00df\"b »\n")"},
           {"['\n' + c]", "['\\n« aß\"b »']"},
           {"'%s-' % c ~ '{}'.format(c)", "« aß\"b »-« aß\"b »"},
           {"('-\n' + c) | indent(1)", "-\n « aß\"b »"},
           {"'<' | safe + c", "<« aß»&#34;«b »"},
           {"wrap(c * 2)", "(« aß\"b  aß\"b »)"}}) {
    std::string source = "{% macro wrap(x) %}({{ x }}){% endmacro %}{% set c = messages[0].content %}{{ ";
    source.append(expression).append(" }}");
    EXPECT_EQ(audited_prompt(source, R"("messages": [{"role": "user", "content": " aß\"b "}])"), expected);
  }
}

TEST(ChatAudit, AMessageIsNotTakenForAnotherWithTheSameText) {
  const char* twice = R"("messages": [{"role": "user", "content": "a"}, {"role": "user", "content": "a"}])";
  EXPECT_EQ(audited_prompt(each_content, twice), "«a»;«a»;");
  expect_refusal("{{ messages[1].content }} a {{ messages[0].content | length }}", twice,
                 "leaves out messages[0]");
}

TEST(ChatAudit, ATemplateMayRemoveAllOfAText) {
  const char* source =
      "{% for m in messages if m.role == 'system' %}{{ m.content | replace('/quiet', '') }};{% endfor %}";
  EXPECT_EQ(audited_prompt(source, R"("messages": [{"role": "system", "content": "/quiet"},
                                                  {"role": "tool", "content": " \n"}])"),
            ";");
  expect_refusal(source, R"("messages": [{"role": "bot", "content": "/quiet"}])", R"(the role "bot")");
}

TEST(ChatAudit, AnUnusualRoleMustBePrintedOrKnown) {
  const char* messages = R"("messages": [{"role": "critic", "content": "a"}])";
  EXPECT_EQ(audited_prompt("{{ messages[0].role }}:{{ messages[0].content }}", messages), "critic:«a»");
  EXPECT_EQ(audited_prompt("{{ messages[0].content if messages[0].role == 'critic' }}", messages), "«a»");
  expect_refusal(each_content, messages, R"(the role of messages[0]: it does not know the role "critic")");
}

TEST(ChatAudit, MembersThatChangeTheAnswerMustBeShown) {
  const auto with = [](std::string_view members) {
    return fmt::format(R"("messages": [{{"role": "assistant", {}}}])", members);
  };
  EXPECT_EQ(audited_prompt(each_content, with(R"("refusal": "No", "id": "mine", "prefix": false)")), "«No»;");
  EXPECT_EQ(audited_prompt(each_content, with(R"("content": [{"type": "refusal", "refusal": "No"}])")),
            "«No»;");
  expect_refusal(each_content, with(R"("function_call": {"name": "f"})"), "messages[0].function_call");
  expect_refusal(each_content, with(R"("audio": {"id": "a"})"), "messages[0].audio");
  expect_refusal(each_content, with(R"("prefix": true)"), "send continue_final_message");
  expect_refusal(each_content, with(R"("tool_calls": [{"type": "custom"}])"), "a function with a name");
}

TEST(ChatAudit, WhatFollowsAContinuedTextIsLost) {
  const char* source = "{{ messages[0].content }}{{ messages[0].reasoning }}{{ messages[0].tool_calls }}";
  const std::string start =
      R"("continue_final_message": true, "messages": [{"role": "assistant", "content": "a")";
  EXPECT_EQ(audited_prompt(source, start + "}]"), "«a»");
  expect_refusal(source, start + R"(, "reasoning": "b"}])", "messages[0].reasoning");
  expect_refusal(source, start + R"(, "tool_calls": [{"name": "f"}]}])", "messages[0].tool_calls[0]");
}

TEST(ChatAudit, PartsOfCallsToolsAndDocumentsMustBeShown) {
  const char* call =
      R"("messages": [{"role": "assistant", "tool_calls": [{"name": "f", "arguments": "{\"a\": \"b\", \"c\": null}"}]}])";
  EXPECT_EQ(audited_prompt("{{ messages[0].tool_calls[0].arguments.a }}", call), "«b»");
  expect_refusal("{{ messages[0].tool_calls[0].name }}", call,
                 R"(the argument "a" of messages[0].tool_calls[0])");

  const std::string empty = R"("messages": [{"role": "user", "content": ""}], )";
  const std::string tool =
      empty + R"("tools": [{"name": "f", "description": "d", "parameters": {"properties": {"p": {}}}}])";
  expect_refusal("{{ tools[0].name }}{{ tools[0].parameters }}", tool, "the description of tools[0]");
  expect_refusal("{{ tools[0].name }}{{ tools[0].description }}", tool, R"(the parameter "p" of tools[0])");

  const std::string documents = empty + R"("documents": [{"title": "a", "text": "b"}, {"snippet": "c"}])";
  expect_refusal("{{ documents[0].title }}", documents, "documents[0].text");
  expect_refusal("{{ documents[0].text }}", documents, "documents[1]");
}

TEST(ChatAudit, ATemplateThatLoopsOverToolsBesideDocumentsGetsAList) {
  const char* source =
      "{% if documents %}{% for tool in tools %}{% endfor %}{{ documents[0].text }}{% endif %}{{ tools }}";
  const std::string empty = R"("messages": [{"role": "user", "content": ""}])";
  EXPECT_EQ(audited_prompt(source, empty), "None");
  EXPECT_EQ(audited_prompt(source, empty + R"(, "documents": [{"text": "a"}])"), "«a»[]");
}

TEST(ChatAudit, ResultsFollowTheirCallsUnlessTheTemplateReadsIds) {
  const char* messages = R"("messages": [
      {"role": "assistant", "tool_calls": [{"id": "1", "name": "f"}, {"id": "2", "name": "g"}]},
      {"role": "tool", "tool_call_id": "2", "content": "G"}, {"role": "tool", "tool_call_id": "1", "content": "F"}])";
  const std::string source =
      "{% for m in messages %}{{ m.tool_calls | join(attribute='name') }}{{ m.content }}";
  EXPECT_EQ(audited_prompt(source + "{% endfor %}", messages), "«f»«g»«F»«G»");
  EXPECT_EQ(audited_prompt(source + "{{ m.tool_call_id }}{% endfor %}", messages), "«f»«g»«G»«2»«F»«1»");
}

}  // namespace
}  // namespace infer_dist::text
