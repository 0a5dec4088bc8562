#pragma once

#include "engine/plan/draft_plan.h"

// What a layout would take of its devices, worked out without them.

namespace infer_dist {

struct LayoutMemory {
  Layout layout;
  // The most that any of its ranks has, with a draft model's.
  int64_t weight_bytes = 0;
  int64_t activation_bytes = 0;
  int64_t cache_bytes = 0;
  // Of a replica. Both are zero if the model does not fit, and `refusal` then says why.
  int64_t cache_tokens = 0;
  int32_t context_length = 0;
  std::string refusal;
};

// Each rank may use `budget` bytes.
LayoutMemory size_layout(const DecoderSpec& spec, const WeightSource* stored, const PlanSettings& settings,
                         const Layout& layout, const WorkspaceBytes& workspace_bytes, int64_t budget,
                         const std::optional<DraftModel>& draft = {});

// What a job asks of a replica's cache, in tokens.
struct CacheDemand {
  int64_t longest = 0;    // a context must hold this
  int64_t typical = 0;    // for each running sequence
  int32_t sequences = 0;  // in each stage, for batches that are worth their weights' reading
};

// The likeliest to be fastest. Replicas exchange nothing, so it takes the most that still meet the demand,
// and failing that the largest cache. Tensor groups that lie in one node come first. Null if none fits.
const LayoutMemory* recommend_layout(std::span<const LayoutMemory> layouts, const CacheDemand& demand,
                                     int32_t ranks_on_node);

}  // namespace infer_dist
