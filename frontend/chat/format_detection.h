#pragma once

#include "frontend/chat/tool_call_format.h"

// Detects a model's tool call format from its chat template, so that no flag has to name it.

namespace infer_dist::text {
class ChatTemplate;
}  // namespace infer_dist::text

namespace infer_dist::frontend {

// Renders a sample call with the template, and returns the format that parses it back. If the template
// renders no calls, it returns the format whose signature appears in the prompt's instructions. Throws
// InputError with the cause if no format fits.
const ToolCallFormat& detect_tool_call_format(const text::ChatTemplate& chat_template);

}  // namespace infer_dist::frontend
