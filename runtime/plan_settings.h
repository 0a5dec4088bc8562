#pragma once

#include <cstdint>
#include <string>

#include "engine/plan/rank_plan.h"
#include "runtime/config/config.h"

// Turns a config into the planner's inputs. Nothing here touches a device, so the `plan` command gets the
// same figures as a job.

namespace infer_dist::runtime {

// What each rank leaves free on its GPU, for CUDA Graphs, lazily loaded kernels and NCCL's buffers.
constexpr int64_t gpu_reserve = int64_t{1} << 30;

// Fills in the defaults that depend on the model and on the kind of device.
engine::PlanSettings plan_settings(const RuntimeConfig& config, const models::ModelSpec& spec, bool on_gpu);

// The bytes of a GPU that one of its `ranks_on_gpu` ranks may plan with.
int64_t gpu_budget(const MemoryConfig& memory, int64_t free_bytes, int64_t total_bytes, int32_t ranks_on_gpu);

// Such as "bfloat16", or "float32 with bfloat16 weights, fp8 KV cache". A job's record stores this text and
// compares it on resuming, so its wording must not change.
std::string describe_precision(const engine::PlanSettings& settings, const models::ModelSpec& spec);

}  // namespace infer_dist::runtime
