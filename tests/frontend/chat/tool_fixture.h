#pragma once

#include "frontend/chat/tool_call_format.h"
#include "tests/frontend/chat/chat_fixture.h"
#include "text/grammar/grammar_checker.h"

namespace infer_dist::frontend {

// A tool call format, with a small template that writes it.
struct FormatSample {
  const ToolCallFormat& format;
  std::vector<std::string> special_tokens;
  std::string calls;  // Jinja for the calls of `message`
};

inline std::vector<FormatSample> format_samples() {
  const auto each_call = [](const std::string& body) {
    return "{% for call in message.tool_calls %}{% set f = call.function %}" + body + "{% endfor %}";
  };
  const auto object = [](const std::string& key, const std::string& rest = "") {
    return "{{ {'name': f.name, '" + key + "': f.arguments" + rest + "} | tojson }}";
  };
  const std::string check_id = "{{ raise_exception('bad id') if call.id | length != 9 }}";
  return {
      {hermes_format(), {}, each_call("<tool_call>\n" + object("arguments") + "{{ '\\n' }}</tool_call>")},
      {llama_format(), {"<|python_tag|>"}, each_call(object("parameters") + "{{ '; ' if not loop.last }}")},
      {qwen3_coder_format(),
       {"<tool_call>", "</tool_call>"},
       each_call("<tool_call>\n<function={{ f.name }}>\n{% for key, value in f.arguments | items %}"
                 "<parameter={{ key }}>\n{{ value | tojson if value is iterable and value is not string "
                 "else value }}"
                 "\n</parameter>\n{% endfor %}</function>\n</tool_call>")},
      {mistral_list_format(),
       {"[TOOL_CALLS]"},
       "[TOOL_CALLS][" +
           each_call(check_id + object("arguments", ", 'id': call.id") + "{{ ', ' if not loop.last }}") +
           "]"},
      {mistral_call_id_format(),
       {"[TOOL_CALLS]", "[CALL_ID]", "[ARGS]"},
       each_call(check_id +
                 "[TOOL_CALLS]{{ f.name }}[CALL_ID]{{ call.id }}[ARGS]{{ f.arguments | tojson }}")},
      {mistral_args_format(),
       {"[TOOL_CALLS]", "[ARGS]"},
       each_call("[TOOL_CALLS]{{ f.name }}[ARGS]{{ f.arguments | tojson }}")}};
}

inline std::string template_with_calls(const std::string& calls) {
  return "{{ tools | tojson }}{% for message in messages %}{{ message.role }}: {{ message.content }}"
         "{% if message.tool_calls %}" +
         calls + "{% endif %}</s>{% endfor %}{{ 'assistant: ' if add_generation_prompt }}";
}

class ToolFixture : public ChatFixture {
 protected:
  ToolFixture() {
    generator.sizes = {.vocabulary_size = 264, .context_length = 4000};
    context.defaults = resolve_defaults({.max_tokens = 1000}, "");
  }

  void use_template(const std::string& source, const std::vector<std::string>& special_tokens = {}) {
    tokenizer = byte_tokenizer(special_tokens, true);
    context.grammars = &checker.emplace(tokenizer, generator.sizes.vocabulary_size);
    context.chat = make_chat_context({}, {.template_jinja = source}, &tokenizer);
  }
  void use(const FormatSample& sample) {
    use_template(template_with_calls(sample.calls), sample.special_tokens);
  }
  void use(const ToolCallFormat& format) {
    for (const FormatSample& sample : format_samples()) {
      if (&sample.format == &format) use(sample);
    }
  }

  static constexpr std::string_view tools = R"([
    {"type": "function", "function": {"name": "note", "parameters": {"type": "object", "properties": {
      "text": {"type": "string", "maxLength": 30}, "count": {"$ref": "#/$defs/count"},
      "tags": {"type": "array", "items": {"type": "boolean"}, "maxItems": 2}, "done": {"type": ["boolean", "null"]},
      "mood": {"enum": ["1", "glad"]}},
      "required": ["text"], "$defs": {"count": {"type": "integer", "minimum": 1, "maximum": 9}}}}},
    {"type": "function", "function": {"name": "note_nothing"}}])";

  static std::string with_tools(std::string_view fields = R"("n": 1)") {
    return chat_with(fmt::format(R"("tools": {}, {})", Json::parse(tools).dump(), fields));
  }

  // What the template writes for a reply that has these names and arguments.
  std::string written(const Json& functions) {
    Json request = Json::parse(with_tools(R"("add_generation_prompt": false)"));
    Json& reply = request["messages"][1] = {{"role", "assistant"}};
    for (const Json& function : functions) {
      reply["tool_calls"].push_back({{"id", "abcDEF123"}, {"function", function}});
    }
    const std::string prompt = prompt_for(request.dump());
    const size_t begin = prompt.rfind("assistant: ") + std::string_view("assistant: ").size();
    return prompt.substr(begin, prompt.rfind("</s>") - begin);
  }

  // The names and parsed arguments of a message's calls.
  static Json functions_of(const Json& message) {
    Json functions = Json::array();
    for (const Json& call : message.value("tool_calls", Json::array())) {
      functions.push_back({{"name", call["function"]["name"]},
                           {"arguments", Json::parse(call["function"]["arguments"].get<std::string>())}});
    }
    return functions;
  }

  std::optional<text::GrammarChecker> checker;
};

}  // namespace infer_dist::frontend
