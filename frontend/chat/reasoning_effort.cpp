#include "frontend/chat/reasoning_effort.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "frontend/protocol/fields.h"
#include "frontend/protocol/request_error.h"

namespace infer_dist::frontend {
namespace {

// The variable goes last, because the first definition of a name wins.
void add_default_variable(text::jinja::Arena& arena, text::Chat& chat, std::string_view name,
                          text::jinja::Value value) {
  std::vector<text::jinja::Value> variables(chat.variables.begin(), chat.variables.end());
  variables.insert(variables.end(), {text::jinja::Value::string(name), value});
  chat.variables = arena.keep(text::jinja::Kind::list, variables).items();
}

}  // namespace

void apply_reasoning_effort(const nlohmann::json& body, const text::ChatTemplate& chat_template,
                            text::jinja::Arena& arena, text::Chat& chat) {
  const Field effort = Field::of(body, "reasoning_effort");
  if (!effort) return;
  constexpr std::string_view levels[] = {"none", "minimal", "low", "medium", "high", "xhigh", "max"};
  if (std::ranges::count(levels, effort.string()) == 0)
    effort.refuse("none, minimal, low, medium, high, xhigh or max");
  if (const Field keywords = Field::of(body, "chat_template_kwargs");
      keywords && keywords.value().contains("reasoning_effort")) {
    throw RequestError(error_codes::invalid_request,
                       "give reasoning_effort beside chat_template_kwargs or in it, not both");
  }
  if (!chat_template.reads(chat, "reasoning_effort") && !chat_template.reads(chat, "enable_thinking")) {
    throw RequestError(error_codes::unsupported_request,
                       "reasoning_effort is not supported by this chat template, which reads neither it nor "
                       "enable_thinking");
  }
  add_default_variable(arena, chat, "reasoning_effort", text::jinja::Value::string(effort.string()));
  add_default_variable(arena, chat, "enable_thinking",
                       text::jinja::Value::boolean(effort.string() != "none"));
}

void default_to_no_thinking(text::jinja::Arena& arena, text::Chat& chat) {
  add_default_variable(arena, chat, "enable_thinking", text::jinja::Value::boolean(false));
}

}  // namespace infer_dist::frontend
