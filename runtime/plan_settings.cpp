#include "runtime/plan_settings.h"

#include <fmt/core.h>

#include <algorithm>

namespace infer_dist::runtime {

engine::PlanSettings plan_settings(const RuntimeConfig& config, const models::ModelSpec& spec, bool on_gpu) {
  engine::PlanSettings settings{
      .kv_dtype = config.memory.float8_cache ? std::optional(DType::float8_e4m3) : std::nullopt,
      .matrices = config.model.dtype,
      .context_length = config.model.max_model_len,
      .max_sequences = config.batch.max_num_seqs.value_or(on_gpu ? 1024 : 64),
      .pages = config.memory.num_gpu_blocks_override,
      .steps_in_flight = on_gpu ? 2 : 1,
      .prefix_caching = !config.memory.no_prefix_caching,
      .reproducible = config.reproducible,
      .isolated = config.parallel.one_rank_of.has_value()};
  settings.max_tokens =
      config.batch.max_num_batched_tokens.value_or(std::max(on_gpu ? 8192 : 512, settings.max_sequences));
  if (on_gpu) {
    settings.activations =
        config.model.dtype.value_or(spec.dtype == DType::float16 ? DType::float16 : DType::bfloat16);
    settings.matrices = settings.activations;
  } else if (config.model.dtype == DType::float32) {
    // Keep the stored type. The CPU kernels widen weights as they read them, which gives the same numbers
    // from half the memory.
    settings.matrices.reset();
  }
  return settings;
}

int64_t gpu_budget(const MemoryConfig& memory, int64_t free_bytes, int64_t total_bytes,
                   int32_t ranks_on_gpu) {
  const auto spared =
      static_cast<int64_t>(static_cast<double>(total_bytes) * (1 - memory.gpu_memory_utilization));
  return (free_bytes - std::max(spared, gpu_reserve * ranks_on_gpu)) / ranks_on_gpu;
}

std::string describe_precision(const engine::PlanSettings& settings, const models::ModelSpec& spec) {
  std::string text(name_of(settings.activations));
  const DType matrices = settings.matrices.value_or(settings.activations);
  if (matrices != settings.activations) text += fmt::format(" with {} weights", name_of(matrices));
  if (spec.quantization) text += ", fp8 layers";
  if (settings.kv_dtype == DType::float8_e4m3) text += ", fp8 KV cache";
  return text;
}

}  // namespace infer_dist::runtime
