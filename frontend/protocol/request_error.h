#pragma once

#include <string_view>
#include <utility>

#include "core/base/error.h"

// The error that fails a single request, and its codes.

namespace infer_dist::frontend {

// The `code` of an error result. docs/requests.md explains each.
namespace error_codes {
constexpr std::string_view invalid_json = "invalid_json";
constexpr std::string_view request_too_large = "request_too_large";
constexpr std::string_view invalid_request = "invalid_request";
constexpr std::string_view unsupported_request = "unsupported_request";
constexpr std::string_view context_length_exceeded = "context_length_exceeded";
constexpr std::string_view duplicate_custom_id = "duplicate_custom_id";
constexpr std::string_view non_finite_logits = "non_finite_logits";
constexpr std::string_view no_token_allowed = "no_token_allowed";
constexpr std::string_view engine_crashed = "engine_crashed";
}  // namespace error_codes

// Fails one request. Other requests, and the job or server, carry on.
class RequestError : public InputError {
 public:
  // `code` is one of `error_codes`.
  template <typename... Args>
  RequestError(std::string_view code, fmt::format_string<Args...> format, Args&&... args)
      : InputError(format, std::forward<Args>(args)...), code_(code) {}

  std::string_view code() const { return code_; }

 private:
  std::string_view code_;
};

}  // namespace infer_dist::frontend
