#pragma once

#include "frontend/chat/tool_call_format.h"
#include "tests/frontend/job/job_fixture.h"
#include "text/chat/chat_template.h"

namespace infer_dist::frontend {

class ChatFixture : public JobFixture {
 protected:
  ChatFixture() {
    generator.sizes.context_length = 400;
    context.defaults = resolve_defaults({.max_tokens = 200}, "");
    set_up({});
  }

  // Loads the tokenizer and the chat template, which is tests/fixtures/templates/chat.jinja unless `flags`
  // has one.
  void set_up(const ChatFlags& flags, bool special_markers = false) {
    tokenizer = byte_tokenizer({"<think>", "</think>"}, special_markers);
    context.chat = make_chat_context(flags,
                                     {.template_jinja = read_file("tests/fixtures/templates/chat.jinja"),
                                      .tokenizer_config = R"({"bos_token": "<s>"})"},
                                     &tokenizer);
    context.chat.call_format = &hermes_format();  // the fixture's own notation has no parser
    says("");
  }

  // Makes `text` the model's whole output.
  void says(std::string_view text) {
    generator.script = tokenizer.encode(text, false);
    generator.script.push_back(token_eos);
  }

  // A request with one user message, plus the JSON members in `fields`.
  static std::string chat_with(std::string_view fields, std::string_view content = "Hi") {
    return fmt::format(R"({{"messages": [{{"role": "user", "content": {}}}]{}{}}})", Json(content).dump(),
                       fields.empty() ? "" : ", ", fields);
  }

  std::string prompt_for(std::string_view request) {
    body_for(request);
    return tokenizer.decode(generator.added.back().prompt, false);
  }
  Json message_for(std::string_view request) { return choice_for(request).at("message"); }
};

}  // namespace infer_dist::frontend
