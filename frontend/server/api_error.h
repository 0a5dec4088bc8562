#pragma once

#include <string>
#include <string_view>

#include "frontend/protocol/request_error.h"

namespace infer_dist {

// Why an HTTP request has no answer. docs/serving.md lists the codes.
struct ApiError {
  int status = 0;
  std::string_view code;  // static
  std::string message;

  // OpenAI's error object.
  std::string json() const;
};

ApiError api_error(const RequestError& error);

}  // namespace infer_dist
