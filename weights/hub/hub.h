#pragma once

#include <cstdio>
#include <filesystem>
#include <string>

namespace infer_dist::weights {

struct HubOptions {
  bool weights = true;   // if false, only the config, the tokenizer and other documents are needed
  bool download = true;  // if false, only the cache is used
  std::FILE* progress = nullptr;
  std::string revision;                           // a branch, tag or commit; empty means main
  std::string required_document = "config.json";  // a repository without it is refused
};

// Turns `--model` into a local path. An existing path is returned as it is. A Hugging Face hub name, such as
// "openai-community/gpt2", is downloaded into huggingface_hub's cache, and gives its snapshot's folder. If
// the hub fails, a complete snapshot in the cache is used.
//
// Failures are InputErrors, except for transient ones: those of the network or the hub, and a full disk.
std::filesystem::path resolve_model(const std::string& name_or_path, const HubOptions& options);

}  // namespace infer_dist::weights
