#include "frontend/chat/format_detection.h"

#include <algorithm>
#include <array>

#include "core/base/format.h"
#include "frontend/chat/tool_calls.h"
#include "frontend/protocol/json_text.h"
#include "text/chat/chat_template.h"
#include "text/jinja/error.h"
#include "text/jinja/json.h"
#include "text/utf8.h"

namespace infer_dist::frontend {
namespace {

// Order matters: Qwen3-Coder's calls contain the signature of Hermes, for example, so it must be tried first.
std::array<const ToolCallFormat*, 6> all_call_formats() {
  return {&qwen3_coder_format(),  &hermes_format(),       &mistral_call_id_format(),
          &mistral_args_format(), &mistral_list_format(), &llama_format()};
}

constexpr std::string_view probe_name = "probe";
constexpr std::string_view probe_question = "PROBE_QUESTION";
constexpr std::string_view probe_value = "PROBE_VALUE";
constexpr std::string_view probe_parameters =
    R"({"type": "object", "properties": {"text": {"type": "string", "description": "A text."}}, "required": ["text"]})";

std::string probe_arguments() { return fmt::format(R"({{"text":"{}"}})", probe_value); }

// Renders a question with one tool. It is followed by a reply that calls the tool if `with_call`, and else by
// the generation prompt.
std::string render_probe(const text::ChatTemplate& chat_template, bool with_call) {
  const std::string tools = fmt::format(
      R"([{{"type": "function", "function": {{"name": "{}", "description": "A tool.", "parameters": {}}}}}])",
      probe_name, probe_parameters);
  const std::string call = fmt::format(
      R"(, {{"role": "assistant", "content": "", "tool_calls": [{{"id": "a1b2c3d4e", "type": "function",
      "function": {{"name": "{}", "arguments": {}}}}}]}})",
      probe_name, probe_arguments());
  const std::string messages =
      fmt::format(R"([{{"role": "user", "content": "{}"}}{}])", probe_question, with_call ? call : "");
  text::jinja::Arena arena;
  text::Chat chat{text::read_messages(arena, text::jinja::read_json(arena, messages).value())};
  chat.tools = text::jinja::read_json(arena, tools).value();
  chat.add_generation_prompt = !with_call;
  return chat_template.render(chat, 0);
}

// The part of the rendered chat that the model would have generated. Empty if the template does not render
// the call.
std::string rendered_call(const text::ChatTemplate& chat_template, const std::string& opening) try {
  const std::string whole = render_probe(chat_template, true);
  const size_t value = whole.find(probe_value);
  if (value == std::string::npos) return {};
  // The chat may not begin with `opening`, since some templates add text such as <think> only to the
  // generation prompt. Then cut at the question instead.
  return whole.substr(whole.starts_with(opening) ? opening.size()
                                                 : std::min(whole.rfind(probe_question), value));
} catch (const text::jinja::TemplateError&) {
  return {};
}

bool reads_back(const ToolCallFormat& format, std::string_view reply) {
  const ToolUse use{.tools = {{std::string(probe_name), std::string(probe_parameters)}}, .format = &format};
  const std::vector<ToolCall> calls = find_tool_calls(reply, use).calls;
  return reply.find(format.signature) != std::string_view::npos && calls.size() == 1 &&
         compact_json(calls[0].arguments) == probe_arguments();
}

}  // namespace

const ToolCallFormat& detect_tool_call_format(const text::ChatTemplate& chat_template) {
  const std::string opening = render_probe(chat_template, false);
  const std::string reply = rendered_call(chat_template, opening);
  for (const ToolCallFormat* format : all_call_formats()) {
    const bool is_described =
        !format->signature.empty() && opening.find(format->signature) != std::string::npos;
    if (reply.empty() ? is_described : reads_back(*format, reply)) return *format;
  }
  if (reply.empty()) throw InputError("the chat template does not show how the model writes tool calls");
  const size_t name = std::min(reply.find(probe_name), reply.size());
  constexpr size_t bytes_before_name = 32;
  throw InputError("the chat template writes tool calls in a form that cannot be parsed: {}",
                   quote(text::repair_utf8(reply.substr(name - std::min(name, bytes_before_name)))));
}

}  // namespace infer_dist::frontend
