#pragma once

#include "frontend/server/api_error.h"
#include "frontend/server/http.h"

// The server's authentication: by API key, or by the local user if there is no key.

namespace infer_dist::frontend {

// With a key, whoever sends it gets in. Without one, only programs of the user who started the server do, but
// not web pages in that user's browser. If `open` is set and there is no key, anyone does.
struct AccessRules {
  std::string key;
  bool open = false;
  std::string host;  // the value of --host, which is accepted in the Host header

  bool own_user_only() const { return key.empty() && !open; }
};

// Returns the error for a request that is not allowed in, and else nullopt.
std::optional<ApiError> check_access(const AccessRules& rules, const HttpRequest& request);

}  // namespace infer_dist::frontend
