#include "weights/hub/hub_settings.h"

#include <pwd.h>
#include <strings.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "core/base/error.h"
#include "core/base/format.h"
#include "weights/formats/documents.h"

namespace infer_dist::weights {
namespace {

// The first of these variables that is set and not empty.
std::string first_variable(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    const char* value = std::getenv(name);
    if (value != nullptr && *value != '\0') return value;
  }
  return {};
}

std::filesystem::path expand_home(const std::string& path) {
  if (path != "~" && !path.starts_with("~/")) return path;
  std::string home = first_variable({"HOME"});
  if (home.empty()) {
    const passwd* user = getpwuid(getuid());
    if (user == nullptr) throw InputError("there is no home folder for the hub's cache; set HF_HOME");
    home = user->pw_dir;
  }
  return home + path.substr(1);
}

std::filesystem::path hub_home() {
  if (const std::string home = first_variable({"HF_HOME"}); !home.empty()) return expand_home(home);
  const std::string cache = first_variable({"XDG_CACHE_HOME"});
  return expand_home(cache.empty() ? "~/.cache" : cache) / "huggingface";
}

std::string read_hub_token() {
  std::string token = trim_white_space(first_variable({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"}));
  if (token.empty()) {
    const std::string named = first_variable({"HF_TOKEN_PATH"});
    const std::filesystem::path path = named.empty() ? hub_home() / "token" : expand_home(named);
    // In a cache that a group shares, the token file may be another user's and unreadable. That is no error.
    if (access(path.c_str(), R_OK) == 0) token = trim_white_space(read_document(path));
  }
  if (std::ranges::any_of(token,
                          [](unsigned char character) { return character <= ' ' || character > '~'; })) {
    throw InputError("the Hugging Face token holds characters that no token has");
  }
  return token;
}

int64_t seconds_variable(const char* name, int64_t otherwise) {
  const std::string text = first_variable({name});
  if (text.empty()) return otherwise;
  char* end = nullptr;
  const int64_t seconds = std::strtoll(text.c_str(), &end, 10);
  if (*end != '\0' || seconds < 1) throw InputError("{} is {}, not a number of seconds", name, quote(text));
  constexpr int64_t longest = 3600;
  return std::min(seconds, longest);
}

}  // namespace

std::filesystem::path hub_cache_folder() {
  const std::string cache = first_variable({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"});
  return cache.empty() ? hub_home() / "hub" : expand_home(cache);
}

bool hub_is_offline() {
  const std::string value = first_variable({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"});
  return std::ranges::any_of(std::array{"1", "on", "yes", "true"},
                             [&](const char* yes) { return strcasecmp(value.c_str(), yes) == 0; });
}

HubSettings read_hub_settings() {
  HubSettings settings{
      .endpoint = first_variable({"HF_ENDPOINT"}),
      .token = read_hub_token(),
      .certificates = {first_variable({"REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"}),
                       first_variable({"SSL_CERT_DIR"})},
      .answer_timeout_seconds = seconds_variable("HF_HUB_ETAG_TIMEOUT", 10),
      .stall_timeout_seconds = seconds_variable("HF_HUB_DOWNLOAD_TIMEOUT", 10)};
  if (settings.endpoint.empty()) settings.endpoint = "https://huggingface.co";
  while (settings.endpoint.ends_with('/')) settings.endpoint.pop_back();
  try {
    origin_of(settings.endpoint);
  } catch (const InputError& error) {
    throw InputError("HF_ENDPOINT is wrong: {}", error.what());
  }
  return settings;
}

std::string trim_white_space(const std::string& text) {
  constexpr const char* white = " \t\r\n";
  const size_t first = text.find_first_not_of(white);
  return first == std::string::npos ? "" : text.substr(first, text.find_last_not_of(white) + 1 - first);
}

}  // namespace infer_dist::weights
