#pragma once

#include "engine/plan/draft_plan.h"

// Predicts a layout's memory use without any device, for `plan` and for choosing a job's default layout.

namespace infer_dist::engine {

struct LayoutMemory {
  dist::Layout layout;
  // Each is the maximum over the layout's ranks, and includes a draft model. If the model does not fit,
  // only the ranks up to the first that lacks memory count.
  int64_t weight_bytes = 0;
  int64_t activation_bytes = 0;
  int64_t cache_bytes = 0;
  // Per replica. Both are zero if the model does not fit, and `refusal` then says why.
  int64_t cache_tokens = 0;
  int32_t context_length = 0;
  std::string refusal;
};

// Plans the ranks of one replica, each of which may use `budget` bytes.
LayoutMemory size_layout(const models::ModelSpec& spec, const WeightSource* stored,
                         const PlanSettings& settings, const dist::Layout& layout, const Target& target,
                         int64_t budget, const std::optional<DraftModel>& draft = {});

// What a job needs of each replica's KV cache.
struct CacheDemand {
  int64_t longest = 0;    // tokens of the longest sequence, which the context must hold
  int64_t typical = 0;    // tokens of a typical running sequence
  int32_t sequences = 0;  // the batch size that a stage needs to amortise reading its weights
};

// The layout that is likely to be fastest, or null if none fits. It prefers tensor groups that stay within a
// node. Among those, it takes the most replicas whose KV caches still meet `demand`, since replicas need no
// collectives. If no layout meets `demand`, the one with the most cache tokens per pipeline stage wins.
const LayoutMemory* recommend_layout(std::span<const LayoutMemory> layouts, const CacheDemand& demand,
                                     int32_t ranks_on_node);

}  // namespace infer_dist::engine
