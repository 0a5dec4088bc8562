#pragma once

#include <span>
#include <string>
#include <vector>

namespace infer_dist {

struct Tool {
  std::string name;
  std::string parameters;  // the JSON Schema of its arguments, as the request spelled it
  size_t index = 0;        // in the request's `tools`
  bool strict = false;
};

using Tools = std::span<const Tool>;

struct ToolCall {
  std::string name;
  std::string arguments;  // a JSON object
};

}  // namespace infer_dist
