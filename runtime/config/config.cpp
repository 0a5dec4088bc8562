#include "runtime/config/config.h"

#include <string_view>

#include "core/base/error.h"

namespace infer_dist::runtime {
namespace {

void check_size(std::string_view flag, std::optional<int32_t> size, int32_t most = largest_size) {
  if (size && (*size < 1 || *size > most))
    throw InputError("{} is {}, but must be from 1 to {}", flag, *size, most);
}

}  // namespace

void check_config(const RuntimeConfig& config) {
  if (config.model.name.empty()) throw InputError("--model is required; see --help");
  check_size("--max-model-len", config.model.max_model_len);
  check_size("--tensor-parallel-size", config.parallel.layout.tensor);
  check_size("--pipeline-parallel-size", config.parallel.layout.stages);
  check_size("--data-parallel-size", config.parallel.layout.replicas);
  check_size("--distributed-timeout-seconds", config.parallel.timeout_seconds);
  check_size("--one-rank-of", config.parallel.one_rank_of);
  check_size("--num-gpu-blocks-override", config.memory.num_gpu_blocks_override);
  check_size("--max-num-seqs", config.batch.max_num_seqs, largest_step);
  check_size("--max-num-batched-tokens", config.batch.max_num_batched_tokens, largest_step);
  if (const double share = config.memory.gpu_memory_utilization; !(share > 0 && share <= 1))
    throw InputError("--gpu-memory-utilization is {}, but must be above 0 and at most 1", share);

  const bool cudnn = config.device.attention_backend == AttentionBackend::cudnn;
  if (config.reproducible && cudnn)
    throw InputError("--reproducible cannot use --attention-backend cudnn, whose sums depend on the batch");
  if (config.memory.float8_cache && cudnn)
    throw InputError("--kv-cache-dtype fp8 cannot use --attention-backend cudnn");
  if (config.reproducible && config.parallel.one_rank_of)
    throw InputError("--one-rank-of leaves out the collectives, which --reproducible needs");
}

}  // namespace infer_dist::runtime
