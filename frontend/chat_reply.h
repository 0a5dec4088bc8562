#pragma once

#include <string>
#include <string_view>

#include "frontend/completion.h"

namespace infer_dist {

// Writes the `message` of a chat's choice, and returns the choice's finish reason. The ids of tool calls
// derive from `body_id`.
std::string_view append_chat_reply(std::string& json, const Completion& completion, size_t index,
                                   std::string_view body_id);

}  // namespace infer_dist
