#include "frontend/server/access.h"

#include <arpa/inet.h>
#include <strings.h>

#include <algorithm>
#include <cctype>

#include "core/base/error.h"
#include "core/base/format.h"

namespace infer_dist::frontend {
namespace {

// Compares in constant time: the duration depends on the given key's length, but not on how much of it is
// right.
bool has_key(std::string_view authorization, std::string_view key) {
  constexpr std::string_view scheme = "bearer ";
  const auto lower = [](unsigned char letter) { return std::tolower(letter); };
  if (!std::ranges::equal(authorization.substr(0, scheme.size()), scheme, {}, lower)) return false;
  const std::string_view given = authorization.substr(scheme.size());
  volatile size_t differences = given.size() ^ key.size();
  for (size_t at = 0; at < given.size(); ++at)
    differences = differences | static_cast<unsigned char>(given[at] ^ key[at % key.size()]);
  return differences == 0;
}

// Guards against DNS rebinding, in which a web page points its own domain at 127.0.0.1; the Host header then
// has that domain. Numeric addresses cannot be rebound. The port is not compared, since an SSH tunnel may use
// another.
bool is_safe_host(const std::string& header, const std::string& own_name) {
  in6_addr address{};
  if (header.starts_with('['))
    return inet_pton(AF_INET6, header.substr(1, header.find(']') - 1).c_str(), &address) == 1;
  const std::string name = header.substr(0, header.find(':'));
  return name.empty() || inet_pton(AF_INET, name.c_str(), &address) == 1 ||
         strcasecmp(name.c_str(), "localhost") == 0 || strcasecmp(name.c_str(), own_name.c_str()) == 0;
}

}  // namespace

std::optional<ApiError> check_access(const AccessRules& rules, const HttpRequest& request) {
  if (!rules.key.empty() && !has_key(request.authorization, rules.key))
    return ApiError{401, "invalid_api_key", "the API key is missing or wrong"};
  if (!rules.own_user_only()) return std::nullopt;
  const auto forbidden = [](std::string_view rule) {
    return ApiError{
        403, "forbidden",
        fmt::format("a server without an API key {}; start it with INFER_DIST_API_KEY set", rule)};
  };
  if (!request.from_own_user) return forbidden("answers only the user who started it");
  if (!request.origin.empty()) return forbidden("does not answer web pages, which send Origin");
  if (!is_safe_host(request.host, rules.host))
    return forbidden(fmt::format("does not answer as {}, only as localhost", quote(request.host)));
  return std::nullopt;
}

}  // namespace infer_dist::frontend
