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

namespace infer_dist::weights {

// A transient failure: no answer, a truncated one, or a busy server. It is not an InputError, so the exit
// code tells a script that requeueing the job may help.
class NetworkError : public Error {
 public:
  using Error::Error;

  bool unreachable = false;  // the connection failed or timed out
  std::optional<std::chrono::seconds> retry_after;
};

struct ClientResponse {
  int64_t status = 0;
  std::map<std::string, std::string> headers;  // by lower-case name
  std::string redirect;                        // an absolute URL, or empty
  std::optional<std::chrono::seconds> retry_after;

  // The value of a header, given its lower-case name. Empty if the response lacks it.
  std::string header(const std::string& name) const;
};

struct ClientRequest {
  std::string url;
  std::string bearer_token;
  int64_t first_byte = 0;  // above 0, asks for the range from there to the end
  // For HEAD, the limit on the whole request. For GET, the limit on a stall.
  int64_t timeout_seconds = 0;
  // If set, the request is a GET, and this receives the body of a 2xx response in pieces. Otherwise it is a
  // HEAD.
  std::function<void(const ClientResponse&, std::string_view)> receive;
};

// A blocking HTTP and HTTPS client over libcurl, which reuses connections. It does not follow redirects, so
// that the caller decides which hosts see the bearer token.
class HttpClient {
 public:
  struct CaCertificates {
    std::string bundle;  // a file of certificates; empty for the system's
    std::string folder;
  };

  explicit HttpClient(CaCertificates certificates);

  ClientResponse send(const ClientRequest& request);

 private:
  CaCertificates certificates_;
  std::unique_ptr<void, void (*)(void*)> curl_;
};

// A URL's scheme, host and port, as in "https://huggingface.co:443". Throws an InputError for anything but an
// HTTP or HTTPS URL.
std::string origin_of(const std::string& url);

// Percent-encodes `text` as one component of a URL's path.
std::string escape_for_url(std::string_view text);

}  // namespace infer_dist::weights
