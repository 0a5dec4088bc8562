#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "frontend/completion.h"

namespace infer_dist {

struct BodyHeader {
  std::string_view id;
  int64_t created = 0;  // seconds since 1970
  std::string_view model;
};

// Writes OpenAI's completion or chat completion object for one that finished without an error. Returns the
// finish reasons that it shows.
std::vector<std::string_view> append_completion_body(std::string& json, const BodyHeader& header,
                                                     const Completion& completion);

}  // namespace infer_dist
