#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "frontend/table/input_options.h"
#include "runtime/config/config.h"

namespace infer_dist::launcher {

enum class Command { job, plan, status, serve, convert, bench, graph, show_text };

// The parsed command line. docs/usage.md describes each flag.
struct Options {
  Command command = Command::job;
  std::string text;  // what `show_text` prints: the help or the version
  // The flags that took effect, each as "--long-name" or "--long-name=value". Empty if one is --api-key.
  std::vector<std::string> flags;
  std::vector<std::string> notes;  // for the log: which of vLLM's flags were ignored

  runtime::RuntimeConfig config;

  // A job's flags. `plan` takes them too, `status` the output, and `convert` the output and `overwrite`.
  std::vector<std::filesystem::path> inputs;
  frontend::InputOptions reading;
  std::string output;
  std::optional<std::string> prompt;
  bool chat = false;  // the prompt is a user's message
  bool overwrite = false;
  bool retry_failed = false;
  bool retry_length = false;
  std::optional<std::chrono::seconds> time_limit;

  // The flags of `serve`.
  std::string host = "127.0.0.1";
  int32_t port = 8000;
  std::optional<std::string> api_key;
  bool no_auth = false;
  int32_t max_concurrent_requests = 4096;

  // The flags of `convert`.
  int32_t shards = 0;  // 0 chooses by the model's size

  // The flags of `plan`.
  int32_t gpus = 0;  // 0 only checks the input
  int32_t gpus_per_node = 8;
  std::optional<double> gpu_memory;  // in GiB

  bool json = false;  // the flag of `status`

  // The flags of `bench`.
  int32_t input_len = 1024;
  int32_t output_len = 128;
  int32_t num_prompts = 1;
  int32_t shared_prefix_len = 0;
  bool profile = false;  // also of `graph`

  // The flag of `graph`.
  int32_t repeat = 0;
};

// `arguments` are those after the program's name. A wrong one is an InputError.
Options parse_options(std::span<const std::string> arguments);

// The server's API key: from --api-key, else from INFER_DIST_API_KEY, else empty.
std::string api_key_of(const Options& options);

}  // namespace infer_dist::launcher
