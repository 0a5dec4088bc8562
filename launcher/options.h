#pragma once

#include <chrono>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/base/dtype.h"
#include "core/ops/attention_shape.h"
#include "engine/plan/layout.h"
#include "frontend/chat/chat_context.h"
#include "frontend/protocol/defaults.h"
#include "runtime/config/speculative_config.h"

namespace infer_dist {

enum class Command { job, convert, plan, bench, serve, show_text };
enum class DeviceChoice { automatic, cuda, cpu };

// The command line. docs/usage.md describes each flag.
struct Options {
  Command command = Command::job;
  std::string text;  // to show: the help or the version

  std::string model;
  bool random_weights = false;
  bool quantize = false;  // to FP8, unless the model is

  std::vector<std::filesystem::path> inputs;
  std::string output;
  std::optional<std::string> prompt;
  bool chat = false;  // the prompt is a user's message
  bool overwrite = false;
  bool retry_failed = false;
  std::optional<std::chrono::seconds> time_limit;
  DefaultFlags defaults;
  ChatFlags chat_flags;

  DeviceChoice device = DeviceChoice::automatic;
  std::optional<DType> dtype;
  bool float8_cache = false;
  std::optional<int32_t> tensor_parallel_size;
  std::optional<int32_t> pipeline_parallel_size;
  std::optional<int32_t> data_parallel_size;
  bool reproducible = false;
  std::optional<SpeculativeConfig> speculation;
  bool share_gpu = false;
  bool nccl_symmetric_memory = false;
  bool enforce_eager = false;
  bool no_prefix_caching = false;
  AttentionBackend attention_backend = AttentionBackend::automatic;
  std::optional<int32_t> max_model_len;
  std::optional<int32_t> max_num_seqs;
  std::optional<int32_t> max_num_batched_tokens;
  std::optional<int32_t> num_gpu_blocks_override;
  double gpu_memory_utilization = 0.94;
  std::string dump_graph;
  int32_t distributed_timeout_seconds = 300;

  std::string host = "127.0.0.1";
  int32_t port = 8000;
  std::optional<std::string> api_key;
  bool no_auth = false;
  std::string served_model_name;
  int32_t max_concurrent_requests = 4096;

  int32_t shards = 0;

  int32_t gpus = 0;
  int32_t gpus_per_node = 8;
  double gpu_memory = 0;  // GiB

  int32_t input_len = 1024;
  int32_t output_len = 128;
  int32_t num_prompts = 1;
  int32_t shared_prefix_len = 0;
  std::optional<int32_t> one_rank_of;
  bool profile = false;
};

// `arguments` are those after the program's name. A wrong one is an InputError.
Options parse_options(std::span<const std::string> arguments);

// The flags of the installed library: those of `serve`, less the ones about HTTP.
Options parse_session_options(std::span<const std::string> arguments);

inline LayoutFlags layout_flags(const Options& options) {
  return {options.tensor_parallel_size, options.pipeline_parallel_size, options.data_parallel_size};
}

// From the flag, else from the environment. Empty if neither has one.
std::string api_key_of(const Options& options);

}  // namespace infer_dist
