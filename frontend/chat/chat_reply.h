#pragma once

#include <string>
#include <string_view>

#include "frontend/completion/completion.h"

// Writes a chat choice as JSON, with its text split into content, reasoning and tool calls: whole as a
// `message`, or streamed as `delta`s.

namespace infer_dist::frontend {

// Writes the `message` of a chat's choice, and returns the choice's finish reason. The ids of tool calls
// derive from `seed`.
std::string_view append_chat_reply(std::string& json, const Completion& completion, size_t index,
                                   uint64_t seed);

// Streams one choice. Text that may belong to a tool call is held back until the choice ends, and the calls
// are sent whole at that point.
class ReplyDeltas {
 public:
  // Writes a `delta` with what is new since the last call. Returns the finish reason, which is empty until
  // the end.
  std::string_view append(std::string& json, const Completion& completion, size_t index, uint64_t seed);

 private:
  bool begun_ = false;
  // How many bytes of each part have been sent.
  size_t reasoning_ = 0;
  size_t content_ = 0;
};

}  // namespace infer_dist::frontend
