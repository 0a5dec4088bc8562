#pragma once

#include "frontend/server/api_error.h"
#include "frontend/server/http.h"

namespace infer_dist {

// Who may use a server: whoever has the key; without a key, the programs of the user who started it, but not
// web pages in that user's browser; or anyone, if it is declared open.
struct AccessRules {
  std::string key;
  bool open = false;
  std::string host;  // the name that it listens on, by which clients may call it

  bool own_user_only() const { return key.empty() && !open; }
};

// Why the request may not come in, if it may not.
std::optional<ApiError> check_access(const AccessRules& rules, const HttpRequest& request);

}  // namespace infer_dist
