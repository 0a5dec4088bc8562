#include "text/chat/chat_template.h"

#include <gmock/gmock.h>

#include "tests/support/errors.h"
#include "text/jinja/json.h"

namespace infer_dist::text {
namespace {

std::string render_chat(const ChatTemplateFiles& documents,
                        std::string_view messages = R"([{"role": "user", "content": ""}])",
                        std::string_view tools = "null") {
  jinja::Arena arena;
  const Chat chat{read_messages(arena, *jinja::read_json(arena, messages)), *jinja::read_json(arena, tools)};
  return ChatTemplate(documents).render(chat, 0);
}

TEST(ChatTemplate, IsFoundInEachFile) {
  ChatTemplateFiles documents{"jinja", R"({"chat_template": "json"})", R"({"chat_template": "config"})"};
  EXPECT_EQ(render_chat(documents), "jinja");
  documents.template_jinja.clear();
  EXPECT_EQ(render_chat(documents), "json");
  documents.template_json.clear();
  EXPECT_EQ(render_chat(documents), "config");
}

TEST(ChatTemplate, ToolsChooseAmongNamedOnes) {
  const ChatTemplateFiles documents{.tokenizer_config =
                                        R"({"chat_template": [{"name": "rag", "template": "{% wrong"},
      {"name": "default", "template": "plain"}, {"name": "tool_use", "template": "{{ tools }}"}]})"};
  EXPECT_EQ(render_chat(documents), "plain");
  EXPECT_EQ(render_chat(documents, R"([{"role": "user", "content": ""}])", "[1]"), "[1]");
}

TEST(ChatTemplate, SpecialTokensAreVariables) {
  ChatTemplateFiles documents{
      .template_jinja = "{{ [bos_token, eos_token, pad_token, boi_token, add_bos_token] | join('|') }}",
      .tokenizer_config =
          R"({"bos_token": {"content": "b"}, "eos_token": "e", "pad_token": null, "add_bos_token": true,
                              "extra_special_tokens": {"boi_token": "i"}})",
      .special_tokens_map = R"({"eos_token": "older"})"};
  EXPECT_EQ(render_chat(documents), "b|older||i|");
  documents.tokenizer_config.insert(1, R"("added_tokens_decoder": {},)");
  EXPECT_EQ(render_chat(documents), "b|e||i|");
}

TEST(ChatTemplate, PartsAreJoinedUnlessTheTemplateTakesThem) {
  const auto with_parts = [](const char* source) {
    return render_chat({source},
                       R"([{"role": "user", "content": [{"text": "a"}, {"type": "text", "text": "b"}]}])");
  };
  EXPECT_EQ(with_parts("{% for part in messages[0].content %}<{{ part.text }}>{% endfor %}"), "<a><b>");
  EXPECT_EQ(with_parts("{{ '' + messages[0].content }}"), "a\nb");
  EXPECT_EQ(with_parts("{{ messages[0].content | trim }}"), "a\nb");
  EXPECT_EQ(with_parts("{{ messages[0].content | tojson }}"), R"("a\nb")");
  EXPECT_EQ(with_parts("{{ messages[0].content if messages[0].content is string }}"), "a\nb");
}

TEST(ChatTemplate, MessagesLoseNullsAndGainTheNamesOfReasoning) {
  EXPECT_EQ(
      render_chat({"{{ messages[0] }}"},
                  R"([{"role": "assistant", "name": null, "reasoning": "r", "tool_calls": []}])"),
      "{'role': 'assistant', 'reasoning': 'r', 'reasoning_content': 'r', 'thinking': 'r', 'content': ''}");
}

TEST(ChatTemplate, WrongDocumentsAreNamed) {
  for (const auto& [config, cause] :
       {std::pair("[", "tokenizer_config.json is not a JSON object"),
        {R"({"chat_template": 5})", "chat_template must be"},
        {R"({"chat_template": [{"name": "default"}]})", "chat_template must be"},
        {R"({"chat_template": [{"name": "rag", "template": ""}]})", "named default"},
        {R"({"chat_template": "x", "sanitize_control_tokens": true})", "sanitize_control_tokens"}}) {
    const ChatTemplateFiles documents{.tokenizer_config = config};
    EXPECT_THAT([&] { render_chat(documents); }, throws_naming<InputError>(cause));
  }
}

}  // namespace
}  // namespace infer_dist::text
