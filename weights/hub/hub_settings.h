#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include "weights/hub/http.h"

namespace infer_dist {

// The environment variables that huggingface_hub reads, with its order of precedence.

std::filesystem::path hub_cache_folder();
bool hub_is_offline();

struct HubSettings {
  std::string endpoint;  // with no slash at the end
  std::string token;     // never to be shown
  HttpClient::CaCertificates certificates;
  int64_t answer_timeout_seconds = 0;
  int64_t stall_timeout_seconds = 0;
};

HubSettings read_hub_settings();

// Without the white space around it.
std::string trim_white_space(const std::string& text);

}  // namespace infer_dist
