#pragma once

#include <string>
#include <string_view>

#include "frontend/completion/completion.h"

namespace infer_dist {

// Writes the `message` of a chat's choice, and returns the choice's finish reason. The ids of tool calls
// derive from `seed`.
std::string_view append_chat_reply(std::string& json, const Completion& completion, size_t index,
                                   uint64_t seed);

// The same in parts, as the choice grows. Text that may belong to a tool call waits for the choice's end, and
// so do the calls.
class ReplyDeltas {
 public:
  // Writes the `delta` since the last. The finish reason is empty until the end.
  std::string_view append(std::string& json, const Completion& completion, size_t index, uint64_t seed);

 private:
  bool begun_ = false;
  // The bytes that have been written.
  size_t reasoning_ = 0;
  size_t content_ = 0;
};

}  // namespace infer_dist
