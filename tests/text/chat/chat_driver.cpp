// Lets tests in Python turn chats into prompts without a model.
//
//   [the text of tokenizer_config.json, request]  ->  ["text", prompt], or [cause, message] after an error

#include <array>

#include "tests/text/driver.h"
#include "text/chat/chat_template.h"
#include "text/jinja/error.h"
#include "text/jinja/json.h"

namespace infer_dist::text {
namespace {

Chat read_request(jinja::Arena& arena, jinja::Value request) {
  const auto field = [&](std::string_view name) { return jinja::member_of(arena, request, name); };
  const bool continues = field("continue_final_message").is_true();
  return {.messages = read_messages(arena, field("messages")),
          .tools = field("tools"),
          .variables = field("chat_template_kwargs").items(),
          .add_generation_prompt = !continues,
          .continue_final_message = continues,
          .documents = field("documents")};
}

std::string answer_about_chat(std::string_view line, std::map<std::string, ChatTemplate>& templates) {
  constexpr std::array causes = {"failed", "unsupported", "limit"};
  jinja::Arena arena;
  std::string_view outcome = "text";
  std::string text;
  try {
    const std::span<const jinja::Value> question = jinja::read_json(arena, line).value().items();
    const std::string config(question[0].as_string());
    const ChatTemplate& chat_template =
        templates.try_emplace(config, ChatTemplateFiles{.tokenizer_config = config}).first->second;
    text = chat_template.prompt(read_request(arena, question[1]), 0).text;
  } catch (const jinja::TemplateError& error) {
    outcome = causes.at(static_cast<size_t>(error.cause()));
    text = error.what();
  }
  const jinja::Value reply =
      arena.keep(jinja::Kind::list, {jinja::Value::string(outcome), jinja::Value::string(text)});
  return std::string(jinja::to_json(arena, reply).text());
}

}  // namespace

Answerer chat_driver() {
  const auto templates = std::make_shared<std::map<std::string, ChatTemplate>>();
  return [=](std::string_view line) { return answer_about_chat(line, *templates); };
}

}  // namespace infer_dist::text
