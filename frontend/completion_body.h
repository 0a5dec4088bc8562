#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "frontend/completion.h"

namespace infer_dist {

struct BodyHeader {
  std::string_view id;
  int64_t created = 0;  // seconds since 1970
  std::string_view model;
};

// Writes OpenAI's completion object for a completion that finished without an error.
void append_completion_body(std::string& json, const BodyHeader& header, const Completion& completion);

}  // namespace infer_dist
