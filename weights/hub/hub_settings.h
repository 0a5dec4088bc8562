#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include "weights/hub/http.h"

namespace infer_dist::weights {

// Settings from the environment. The variables and their precedence are those of huggingface_hub.

std::filesystem::path hub_cache_folder();
bool hub_is_offline();

struct HubSettings {
  std::string endpoint;  // without a trailing slash
  std::string token;     // must never appear in a message
  HttpClient::CaCertificates certificates;
  int64_t answer_timeout_seconds = 0;
  int64_t stall_timeout_seconds = 0;
};

HubSettings read_hub_settings();

std::string trim_white_space(const std::string& text);

}  // namespace infer_dist::weights
