#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/base/dtype.h"
#include "core/ops/attention_shape.h"
#include "engine/plan/layout.h"
#include "frontend/chat/chat_context.h"
#include "frontend/protocol/defaults.h"
#include "runtime/config/speculative_config.h"

// The settings of a Runtime. Nearly every field has a flag, which docs/usage.md describes and error messages
// name. An unset optional takes a default that depends on the model or the device.

namespace infer_dist::runtime {

// Upper bounds that keep the engine's 32-bit arithmetic from overflowing.
constexpr int32_t largest_size = 1 << 24;
constexpr int32_t largest_step = 1 << 17;  // tokens or sequences in one step

struct ModelConfig {
  std::string name;             // an HDF5 checkpoint, a Hugging Face folder or a hub name
  bool random_weights = false;  // --load-format dummy
  bool quantize = false;        // to FP8 while loading, unless the checkpoint is quantised already
  std::optional<DType> dtype;
  std::optional<int32_t> max_model_len;
  // For a client that deals only in token ids: the tokenizer and the chat template are not parsed.
  bool skip_tokenizer = false;
  // For a client that only reads requests: the weights are neither downloaded nor checked.
  bool skip_weights = false;
  // Each of these is empty if it was not given.
  std::string revision;   // a branch, tag or commit on the hub
  std::string tokenizer;  // a folder or a hub name, whose tokenizer and chat template replace the model's
  std::string tokenizer_revision;
};

enum class DeviceChoice { automatic, cuda, cpu };

struct DeviceConfig {
  DeviceChoice kind = DeviceChoice::automatic;
  bool share_gpu = false;
  bool enforce_eager = false;
  AttentionBackend attention_backend = AttentionBackend::automatic;
};

struct ParallelConfig {
  engine::LayoutFlags layout;
  bool nccl_symmetric_memory = false;
  int32_t timeout_seconds = 300;  // the watchdog's deadline
  // For benchmarks: a lone rank runs the first shard of a tensor group of this size, without collectives.
  std::optional<int32_t> one_rank_of;
};

struct MemoryConfig {
  double gpu_memory_utilization = 0.94;
  std::optional<int32_t> num_gpu_blocks_override;  // KV cache pages per cache group
  bool float8_cache = false;
  bool no_prefix_caching = false;
};

// The limits of one step.
struct BatchConfig {
  std::optional<int32_t> max_num_seqs;
  std::optional<int32_t> max_num_batched_tokens;
};

// What overrides the model's generation_config.json and chat template when requests are read.
struct RequestConfig {
  frontend::DefaultFlags defaults;
  frontend::ChatFlags chat;
  // Where generation_config.json comes from: "auto" is the model, "vllm" is nowhere, and all else a folder.
  std::string generation_config = "auto";
  std::string served_model_name;  // if not empty, what results call the model

  bool has_generation_config_folder() const {
    return generation_config != "auto" && generation_config != "vllm";
  }
};

struct RuntimeConfig {
  ModelConfig model;
  DeviceConfig device;
  ParallelConfig parallel;
  MemoryConfig memory;
  BatchConfig batch;
  RequestConfig requests;
  std::optional<SpeculativeConfig> speculation;
  bool reproducible = false;
  std::string dump_graph;          // a path for rank 0's graph, or empty
  std::vector<std::string> notes;  // from `parse_config`, for the Runtime's log: which flags were ignored
};

// Throws an InputError if a value is out of range, or if two settings conflict.
void check_config(const RuntimeConfig& config);

}  // namespace infer_dist::runtime
