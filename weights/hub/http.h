#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "core/base/error.h"

namespace infer_dist {

// A failure that a later attempt may not meet: no answer came, only a part of one, or the server is busy.
// It is no InputError, so that a script that requeues the job tries again.
class NetworkError : public Error {
 public:
  using Error::Error;

  bool unreachable = false;  // there was no connection, or nothing came in time
  std::optional<std::chrono::seconds> retry_after;
};

struct ClientResponse {
  int64_t status = 0;
  std::map<std::string, std::string> headers;  // by lower-case name
  std::string redirect;                        // an absolute URL, or empty
  std::optional<std::chrono::seconds> retry_after;

  // Empty when there is none.
  std::string header(const std::string& name) const;
};

struct ClientRequest {
  std::string url;
  std::string bearer_token;
  int64_t first_byte = 0;
  // For a HEAD request the limit on all of it, and for a GET request that on a stall.
  int64_t timeout_seconds = 0;
  // Gets the body of a successful answer bit by bit. Without it the request is a HEAD request.
  std::function<void(const ClientResponse&, std::string_view)> receive;
};

// Sends single requests over HTTP or HTTPS, and keeps connections between them. It follows no redirects, so
// that the caller decides who sees the token.
class HttpClient {
 public:
  struct CaCertificates {
    std::string bundle;  // empty for the system's
    std::string folder;
  };

  explicit HttpClient(CaCertificates certificates);

  ClientResponse send(const ClientRequest& request);

 private:
  CaCertificates certificates_;
  std::unique_ptr<void, void (*)(void*)> curl_;
};

// "https://huggingface.co:443". Throws an InputError for anything but an HTTP or HTTPS URL.
std::string origin_of(const std::string& url);

// For one component of a URL's path.
std::string escape_for_url(std::string_view text);

}  // namespace infer_dist
