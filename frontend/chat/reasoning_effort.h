#pragma once

#include <nlohmann/json_fwd.hpp>

#include "text/chat/chat_template.h"

namespace infer_dist::frontend {

// Passes a request's `reasoning_effort` to the template as vLLM does: as the variable of that name, and as
// `enable_thinking` unless chat_template_kwargs sets that. `body` must outlive `chat`. Throws RequestError.
void apply_reasoning_effort(const nlohmann::json& body, const text::ChatTemplate& chat_template,
                            text::jinja::Arena& arena, text::Chat& chat);

// Sets `enable_thinking` to false, unless the chat already has that variable.
void default_to_no_thinking(text::jinja::Arena& arena, text::Chat& chat);

}  // namespace infer_dist::frontend
