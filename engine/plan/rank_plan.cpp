#include "engine/plan/rank_plan.h"

#include <algorithm>
#include <limits>

#include "core/base/error.h"
#include "core/base/format.h"
#include "core/base/nvtx_range.h"
#include "core/ops/step_inputs.h"
#include "core/passes/cut_stage.h"
#include "core/passes/isolate.h"
#include "core/passes/partition.h"
#include "core/passes/quantize.h"
#include "core/passes/share_cache.h"
#include "core/passes/sort.h"

namespace infer_dist::engine {
namespace {

constexpr int32_t tokens_in_page = 16;
// Scoring a prompt (prompt logprobs) needs logits for every token, so a step gets this many logit rows even
// if few sequences are allowed.
constexpr int32_t least_logit_rows = 256;
// Without --max-model-len, the context shrinks to what the cache holds, but never below this.
constexpr int32_t shortest_useful_context = 512;

EngineLimits limits_from(const models::ModelSpec& spec, const PlanSettings& settings, int32_t stages) {
  if (settings.context_length > spec.max_positions) {
    throw InputError("--max-model-len is {}, but the model has only {} positions", *settings.context_length,
                     spec.max_positions);
  }
  EngineLimits limits{.vocabulary_size = spec.vocabulary,
                      .context_length = settings.context_length.value_or(spec.max_positions),
                      .max_sequences = std::min(settings.max_sequences, settings.max_tokens),
                      .page_size = tokens_in_page,
                      .stages = stages,
                      .steps_in_flight = std::max(settings.steps_in_flight, stages),
                      .prefix_caching = settings.prefix_caching,
                      .short_context = spec.short_context};
  limits.max_tokens = static_cast<int32_t>(
      std::min<int64_t>(settings.max_tokens, int64_t{limits.max_sequences} * limits.context_length));
  limits.max_logit_rows = std::max(limits.max_sequences, std::min(least_logit_rows, limits.max_tokens));
  const models::CacheLayout cache = models::lay_out_cache(spec);
  limits.cache_groups = static_cast<int32_t>(cache.windows.size());
  std::ranges::copy(cache.windows, limits.group_windows.begin());
  return limits;
}

std::vector<Fusion> allowed_fusions(const Target& target, const PlanSettings& settings) {
  std::vector<Fusion> fusions;
  for (const Fusion& fusion : target.fusions()) {
    if (std::ranges::count(settings.fusions, fusion.name, &Fusion::name) > 0) fusions.push_back(fusion);
  }
  return fusions;
}

}  // namespace

RankPlan::RankPlan(const models::ModelSpec& spec, const WeightSource* stored, const PlanSettings& settings,
                   const TensorParallel& parallel, const Target& target, dist::Stage stage)
    : settings_(settings), target_(&target), limits_(limits_from(spec, settings, stage.count)) {
  const NvtxRange range("plan");
  const models::DecoderSettings decoder{settings.activations, settings.kv_dtype, settings.matrices,
                                        limits_.page_size, limits_.context_length};
  auto [whole, layer_inputs] = models::build_decoder(spec, decoder, stored);
  layers_ = layers_of(weight_bytes_by_layer(whole, layer_inputs), stage);
  cut_stage(whole, layer_inputs, layers_, stage.index);
  graph_ = partition(whole, parallel, settings.reproducible ? Joining::gathers : Joining::sums);
  share_cache_tensors(graph_);
  share_attention_plans(graph_);
  fuse(graph_, allowed_fusions(target, settings));
  quantize_linears(graph_);
  if (settings.isolated) limits_.vocabulary_size = isolate_first_rank(graph_, spec.vocabulary);
  order_ = sort_nodes(graph_);
  memory_ = plan_with(1);
  page_bytes_ = cache_bytes();
}

std::vector<NodeOf<op::Attention>> RankPlan::planned_attentions() const {
  std::vector<NodeOf<op::Attention>> nodes;
  for (const NodeId id : order_) {
    const auto attention = graph_.node(id).match<op::Attention>();
    const auto shares_plan = [&](const NodeOf<op::Attention>& known) {
      return known.in.plan == attention->in.plan;
    };
    if (attention && std::ranges::none_of(nodes, shares_plan)) nodes.push_back(*attention);
  }
  return nodes;
}

MemoryPlan RankPlan::plan_with(int32_t pages) const {
  Sizes bounds = sizes_of({limits_.max_tokens, limits_.max_sequences, limits_.max_logit_rows});
  bounds.set(symbol::slots, limits_.max_sequences);
  bounds.set(symbol::pages, pages);
  return plan_memory(graph_, order_, bounds, *target_);
}

int64_t RankPlan::activation_bytes() const {
  const int64_t tables_and_slots = memory_.bytes(Arena::state) - cache_bytes();
  return memory_.bytes(Arena::activations) + memory_.bytes(Arena::collectives) + tables_and_slots;
}

int64_t RankPlan::cache_bytes() const {
  int64_t bytes = 0;
  for (ValueId id = 0; id < graph_.value_count(); ++id) {
    const Value& value = graph_.value(id);
    if (value.storage == Storage::state && value.type.rows() == symbol::pages)
      bytes += memory_.values[id].bytes;
  }
  return bytes;
}

int32_t RankPlan::affordable_pages(int64_t budget) const {
  // The context length limits a request's output, so under --reproducible it must not depend on the free
  // memory.
  const bool is_fixed = settings_.context_length || settings_.reproducible;
  const int32_t least_context =
      is_fixed ? limits_.context_length : std::min(limits_.context_length, shortest_useful_context);
  const int32_t groups = limits_.cache_groups;
  const int64_t least_pages =
      settings_.pages ? int64_t{*settings_.pages} * groups : limits_.pages_for(least_context);
  if (is_fixed && least_pages < limits_.pages_for(least_context)) {
    throw InputError(
        "--num-gpu-blocks-override {} holds {} tokens, fewer than --max-model-len {}{}", least_pages / groups,
        limits_.longest_context_in(least_pages), least_context,
        settings_.context_length ? "" : ", the model's, which --reproducible does not cut unasked");
  }

  const int64_t fitting = (budget - weight_bytes() - activation_bytes()) / page_bytes_;
  if (fitting < least_pages) {
    const std::string remedy =
        weight_bytes() >= budget ? "Spread it over more ranks, with a device or node for each"
        : fitting < groups       ? "Lower --max-num-batched-tokens and --max-num-seqs, or use more ranks"
        : settings_.pages        ? fmt::format("Lower --num-gpu-blocks-override to {}", fitting / groups)
                                 : fmt::format("Set --max-model-len to {} or less, or use more ranks",
                                               limits_.longest_context_in(fitting));
    throw InputError(
        "the model does not fit in memory: a rank needs {} for weights, {} for activations and {} for a KV "
        "cache of {} "
        "tokens, and has {}. {}.",
        format_bytes(weight_bytes()), format_bytes(activation_bytes()),
        format_bytes(least_pages * page_bytes_),
        settings_.pages ? least_pages / groups * limits_.page_size : least_context,
        format_bytes(std::max<int64_t>(budget, 0)), remedy);
  }
  const int64_t usable = limits_.max_sequences * ceil_div(limits_.context_length, limits_.page_size) * groups;
  const int64_t addressable = std::numeric_limits<int32_t>::max() / limits_.page_size;
  return static_cast<int32_t>(
      std::min<int64_t>(settings_.pages ? least_pages : std::min(fitting, usable), addressable));
}

void RankPlan::set_pages(int32_t pages) {
  limits_.pages = pages;
  limits_.context_length = limits_.longest_context_in(pages);
  memory_ = plan_with(pages);
}

}  // namespace infer_dist::engine
