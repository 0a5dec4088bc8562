#include "frontend/server/api_error.h"

#include "frontend/protocol/json_text.h"

namespace infer_dist::frontend {

std::string ApiError::json() const {
  const char* type = status >= 500   ? "server_error"
                     : status == 429 ? "rate_limit_error"
                     : status == 401 ? "authentication_error"
                                     : "invalid_request_error";
  std::string text = R"({"error":{"message":)";
  append_json_string(text, message);
  return text + fmt::format(R"(,"type":"{}","param":null,"code":"{}"}}}})", type, code);
}

ApiError api_error(const RequestError& error) {
  return {error.code() == error_codes::non_finite_logits ? 500 : 400, error.code(), error.what()};
}

}  // namespace infer_dist::frontend
