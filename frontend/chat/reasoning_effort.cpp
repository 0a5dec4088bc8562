#include "frontend/chat/reasoning_effort.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "frontend/protocol/fields.h"
#include "frontend/protocol/request_error.h"

namespace infer_dist::frontend {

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
  // These go last, because the first definition of a name wins.
  using text::jinja::Value;
  std::vector<Value> variables(chat.variables.begin(), chat.variables.end());
  variables.insert(variables.end(),
                   {Value::string("reasoning_effort"), Value::string(effort.string()),
                    Value::string("enable_thinking"), Value::boolean(effort.string() != "none")});
  chat.variables = arena.keep(text::jinja::Kind::list, variables).items();
}

}  // namespace infer_dist::frontend
