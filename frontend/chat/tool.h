#pragma once

#include <span>
#include <string>
#include <vector>

// A tool that a chat request offers, and a call of one that the model has made.

namespace infer_dist::frontend {

struct Tool {
  std::string name;
  std::string parameters;  // the JSON Schema of its arguments, as raw text from the request
  size_t index = 0;        // its position in the request's `tools`
  bool strict = false;
};

using Tools = std::span<const Tool>;

struct ToolCall {
  std::string name;
  std::string arguments;  // the text of a JSON object
};

}  // namespace infer_dist::frontend
