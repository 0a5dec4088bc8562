#pragma once

#include <cstdio>
#include <filesystem>
#include <string>

namespace infer_dist {

struct HubOptions {
  bool weights = true;   // false asks for the config and tokenizer only
  bool download = true;  // false only looks in the cache
  std::FILE* progress = nullptr;
};

// An existing path is returned as it is. A hub name, such as "openai-community/gpt2", gives the folder of
// its snapshot in huggingface_hub's cache. When the hub fails, a complete snapshot in the cache serves.
// Failures are InputErrors, except those that may pass: of the network, of the hub, or a disk that fills up.
std::filesystem::path resolve_model(const std::string& name_or_path, const HubOptions& options);

}  // namespace infer_dist
