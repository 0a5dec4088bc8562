#pragma once

#include <string>
#include <string_view>

#include "frontend/protocol/request_error.h"

namespace infer_dist::frontend {

// An HTTP error response in OpenAI's format. docs/serving.md lists the codes.
struct ApiError {
  int status = 0;
  std::string_view code;  // must have static storage
  std::string message;

  // The response body: {"error": {...}}.
  std::string json() const;
};

ApiError api_error(const RequestError& error);

}  // namespace infer_dist::frontend
