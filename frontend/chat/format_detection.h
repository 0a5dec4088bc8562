#pragma once

#include "frontend/chat/tool_call_format.h"

namespace infer_dist {

class ChatTemplate;

// The form in which a template's model writes tool calls. It is the one that reads back a call that the
// template has rendered or, if the template renders no calls, the one that its instructions to the model
// show. Throws InputError with the cause if there is none.
const ToolCallFormat& detect_tool_call_format(const ChatTemplate& chat_template);

}  // namespace infer_dist
