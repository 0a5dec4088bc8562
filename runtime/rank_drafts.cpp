#include "runtime/rank_drafts.h"

#include "core/base/format.h"
#include "engine/profile/step_cost.h"
#include "runtime/log.h"
#include "weights/loader/loader.h"

namespace infer_dist::runtime {
namespace {

// What drafts cost, relative to a plain decode step. docs/speculation.md explains the figures.
constexpr engine::DraftCosts gpu_draft_costs{.token = 1.0 / 200, .waiting = 0.1};
constexpr engine::DraftCosts cpu_draft_costs{.token = 0.2};

// The bytes that a step with this many tokens must read. Decode is bound by memory bandwidth, so this is a
// proxy for the step's time.
double bytes_for_tokens(const engine::RankPlan& plan, size_t tokens) {
  const engine::Step step{.token_ids = std::vector<int32_t>(tokens), .rows = std::vector<StepRow>(tokens)};
  return static_cast<double>(engine::ReadFloor(plan.graph()).bytes(step));
}

}  // namespace

RankDrafts::RankDrafts(const SpeculativeConfig& config, const engine::RankPlan& verifier,
                       std::optional<engine::RankPlan> draft_plan, bool on_gpu)
    : verifier_(verifier),
      settings_{config.most_drafts, config.back_off, on_gpu ? gpu_draft_costs : cpu_draft_costs},
      lookup_(config.shortest_match, config.longest_match),
      plan_(std::move(draft_plan)) {
  const double plain = bytes_for_tokens(verifier, 1);
  // In an MoE model, each further token reads more experts. In a dense model this is about zero.
  settings_.costs.experts = bytes_for_tokens(verifier, 2) / plain - 1;
  if (plan_) settings_.costs.draft_step = bytes_for_tokens(*plan_, 1) / plain;
}

std::string RankDrafts::describe(const ModelFiles& model) const {
  const std::string drafts = fmt::format("up to {} a step", count_of(settings_.most_drafts, "draft"));
  if (!plan_) return drafts + ", by prompt lookup";
  return fmt::format(
      "{}, from {} on each replica's first rank: weights {}, activations {}, KV cache {} of {} tokens",
      drafts, quote(model.draft->name), format_bytes(plan_->weight_bytes()),
      format_bytes(plan_->activation_bytes()), format_bytes(plan_->cache_bytes()),
      plan_->limits().cache_tokens());
}

void RankDrafts::load(const weights::Checkpoint& weights, Backend& backend, engine::Execution execution,
                      int threads) {
  engine::Executor& executor = executor_.emplace(plan_.value(), backend, execution);
  const std::vector<WeightTarget> targets = executor.weight_targets();
  Progress silent("", nullptr);
  weights::WeightLoading loading(weights, targets, backend, threads, silent);
  executor.start({});
  loading.finish();
}

void RankDrafts::save_weights(Backend& backend, int threads) {
  if (executor_ && !saved_weights_) saved_weights_.emplace(*executor_, backend, threads);
}

void RankDrafts::release_memory() {
  speculation_.reset();
  model_.reset();
  executor_.reset();
}

void RankDrafts::reclaim_memory(Backend& backend, engine::Execution execution, int threads) {
  if (!saved_weights_) return;
  engine::Executor& executor = executor_.emplace(plan_.value(), backend, execution);
  saved_weights_->restore(executor, backend, threads);
  executor.start({});
}

engine::Speculation& RankDrafts::start(ConstraintCompiler* compiler) {
  speculation_.reset();
  const engine::EngineLimits& limits = verifier_.limits();
  if (!executor_) return speculation_.emplace(lookup_, settings_, limits);
  return speculation_.emplace(model_.emplace(*executor_, limits.vocabulary_size, compiler), settings_,
                              limits);
}

}  // namespace infer_dist::runtime
