#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "frontend/completion/completion.h"

// Writes the JSON body of a response: OpenAI's completion or chat completion object.

namespace infer_dist::frontend {

struct BodyHeader {
  std::string id;
  int64_t created = 0;  // seconds since 1970
  std::string model;
};

// Writes the body for all prompts of a request, which must have finished without an error. Returns the finish
// reason of each choice as written, which may be "tool_calls".
std::vector<std::string_view> append_completion_body(std::string& json, const BodyHeader& header,
                                                     std::span<const Completion> completions);

// Write the members before and after the list of choices. Stream events use them too.
void begin_body(std::string& json, const BodyHeader& header, std::string_view object);
void end_body(std::string& json, std::span<const Completion> completions);

// The seed from which the ids of a choice's tool calls are derived.
uint64_t call_seed(const BodyHeader& header, size_t choice);

}  // namespace infer_dist::frontend
