#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "frontend/completion/completion.h"

namespace infer_dist {

struct BodyHeader {
  std::string id;
  int64_t created = 0;  // seconds since 1970
  std::string model;
};

// Writes OpenAI's completion or chat completion object for a request's prompts, which have finished without
// an error. Returns the finish reasons that it shows.
std::vector<std::string_view> append_completion_body(std::string& json, const BodyHeader& header,
                                                     std::span<const Completion> completions);

// What comes before the list of choices, and after it.
void begin_body(std::string& json, const BodyHeader& header, std::string_view object);
void end_body(std::string& json, std::span<const Completion> completions);

// The ids of a choice's tool calls derive from it.
uint64_t call_seed(const BodyHeader& header, size_t choice);

}  // namespace infer_dist
