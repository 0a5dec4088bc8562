#include "engine/plan/layout_memory.h"

#include <algorithm>
#include <limits>
#include <list>
#include <tuple>

#include "core/base/error.h"
#include "core/program/communicator.h"

namespace infer_dist::engine {

LayoutMemory size_layout(const models::ModelSpec& spec, const WeightSource* stored,
                         const PlanSettings& settings, const dist::Layout& layout, const Target& target,
                         int64_t budget, const std::optional<DraftModel>& draft) {
  // If the heads divide evenly among the ranks, planning the first rank of each tensor group is enough.
  const bool ranks_are_alike = std::ranges::all_of(spec.layers, [&](const models::DecoderLayer& layer) {
    return layer.heads.query % layout.tensor == 0 &&
           (layer.heads.kv % layout.tensor == 0 || layout.tensor % layer.heads.kv == 0);
  });
  LayoutMemory memory{layout};
  std::list<RankPlan> plans;
  std::optional<RankPlan> draft_plan;
  // The draft model runs on the replica's first rank.
  const auto bytes_on_rank = [&](const RankPlan& plan, int64_t (RankPlan::*bytes)() const) {
    return (plan.*bytes)() + (draft_plan && &plan == &plans.front() ? (*draft_plan.*bytes)() : 0);
  };
  int32_t pages = std::numeric_limits<int32_t>::max();
  for (int32_t stage = 0; stage < layout.stages; ++stage) {
    for (int32_t rank = 0; rank < (ranks_are_alike ? 1 : layout.tensor); ++rank) {
      const RankPlan& plan =
          plans.emplace_back(spec, stored, settings, TensorParallel{tensor_group, rank, layout.tensor},
                             target, dist::Stage{stage, layout.stages});
      try {
        int64_t taken = 0;
        if (draft && plans.size() == 1)
          taken = draft_plan.emplace(plan_draft(*draft, plan, budget)).total_bytes();
        pages = std::min(pages, plan.affordable_pages(budget - taken));
      } catch (const InputError& error) {
        memory.refusal = error.what();
      }
      memory.weight_bytes = std::max(memory.weight_bytes, bytes_on_rank(plan, &RankPlan::weight_bytes));
      memory.activation_bytes =
          std::max(memory.activation_bytes, bytes_on_rank(plan, &RankPlan::activation_bytes));
      // Stop at the first rank that does not fit. Planning a rank builds the whole graph, which is slow, and
      // a search tries many layouts that do not fit.
      if (!memory.refusal.empty()) return memory;
    }
  }
  for (RankPlan& plan : plans) {
    plan.set_pages(pages);
    memory.cache_bytes = std::max(memory.cache_bytes, bytes_on_rank(plan, &RankPlan::cache_bytes));
  }
  memory.cache_tokens = plans.front().limits().cache_tokens();
  memory.context_length = plans.front().limits().context_length;
  return memory;
}

const LayoutMemory* recommend_layout(std::span<const LayoutMemory> layouts, const CacheDemand& demand,
                                     int32_t ranks_on_node) {
  // The criteria, from the most important to the least.
  const auto merit = [&](const LayoutMemory& memory) {
    const dist::Layout& layout = memory.layout;
    const bool in_one_node = layout.ranks() <= ranks_on_node || ranks_on_node % layout.tensor == 0;
    const int64_t stage_tokens = memory.cache_tokens / layout.stages;
    const bool is_enough = stage_tokens >= demand.sequences * demand.typical;
    return std::tuple(memory.cache_tokens > 0, memory.context_length >= demand.longest, in_one_node,
                      is_enough, is_enough ? layout.replicas : stage_tokens, -layout.stages);
  };
  const auto best = std::ranges::max_element(layouts, {}, merit);
  return best != layouts.end() && best->cache_tokens > 0 ? &*best : nullptr;
}

}  // namespace infer_dist::engine
