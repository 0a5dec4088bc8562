#include "runtime/rank.h"

#include <algorithm>
#include <chrono>

#include "core/base/file.h"
#include "core/base/format.h"
#include "core/ir/dump.h"
#include "dist/agreement.h"
#include "kernels/attention/backend_names.h"
#include "runtime/log.h"
#include "runtime/placement/host_resources.h"
#include "runtime/plan_settings.h"
#include "runtime/version.h"
#include "weights/loader/loader.h"

namespace infer_dist::runtime {
namespace {

// The default limit of a KV cache in host memory. A CPU is too slow to use more, and the memory is shared
// with other people's work.
constexpr int64_t largest_cpu_cache = int64_t{8} << 30;

}  // namespace

Rank::Rank(dist::HostGroup& world, const RuntimeConfig& config, const Placement& placement,
           const ModelFiles& model)
    : world_(world),
      config_(config),
      placement_(placement),
      model_(model),
      settings_(plan_settings(config, model.spec, placement.gpu.has_value())),
      device_(world, placement,
              {.fixed_order = config.reproducible, .attention_backend = config.device.attention_backend}) {
  // The NCCL groups can only be created once the layout is chosen, so the free memory does not reflect NCCL's
  // buffers yet. Leave room for them.
  const JobMemory memory = job_memory(device_.cuda != nullptr ? gpu_reserve : 0);
  dist::run_together(world,
                     [&] { layout_ = layout_of_job(config.parallel.layout, placement.hosts, memory); });
  const dist::Mesh& mesh = mesh_.emplace(world, layout_, placement.hosts);
  dist::run_together(world, [&] { plan_ = plan_for(model); });
  tensor_nccl_ = device_.join_with_nccl(world, *mesh.tensor);
  pipeline_nccl_ = device_.join_with_nccl(world, *mesh.pipeline);
  plan_->set_pages(agree_on_pages());
  if (!config.dump_graph.empty())
    dist::run_on_first(world,
                       [&] { write_in_place(config.dump_graph, dump(plan_->graph(), plan_->order())); });
  print_summary();
}

std::unique_ptr<engine::RankPlan> Rank::plan_for(const ModelFiles& model) const {
  const TensorParallel parallel{tensor_group, mesh_->tensor->rank(),
                                config_.parallel.one_rank_of.value_or(layout_.tensor)};
  return std::make_unique<engine::RankPlan>(model.spec, &model.weights(), settings_, parallel,
                                            *device_.backend, mesh_->stage());
}

int64_t Rank::plan_drafts(int64_t budget) {
  if (!config_.speculation || mesh_->replica->rank() != 0) return 0;
  std::optional<engine::RankPlan> plan;
  if (const std::optional<engine::DraftModel> model = model_.draft_model())
    plan = engine::plan_draft(*model, *plan_, budget, largest_cache());
  const int64_t bytes = plan ? plan->total_bytes() : 0;
  drafts_.emplace(*config_.speculation, *plan_, std::move(plan), device_.cuda != nullptr);
  return bytes;
}

int32_t Rank::agree_on_pages() {
  int32_t pages = 0;
  try {
    dist::run_together(world_, [&] {
      const int64_t planned = plan_->weight_bytes() + plan_->activation_bytes();
      int64_t budget = memory_budget();
      budget -= plan_drafts(budget);
      pages = plan_->affordable_pages(planned + std::min(budget - planned, largest_cache()));
    });
  } catch (const dist::SharedFailure& failure) {
    if (!failure.bad_input() || config_.parallel.one_rank_of) throw;
    throw dist::SharedFailure(failure.what() + advise_layout(placement_.hosts, job_memory(0)), true);
  }
  world_.all_reduce(&pages, &pages, 1, DType::int32, Reduction::min);
  return pages;
}

JobMemory Rank::job_memory(int64_t held_back) {
  int64_t own = 0;
  dist::run_together(world_, [&] { own = memory_budget() - held_back; });
  return {model_, settings_, *device_.backend, std::ranges::min(dist::gather_counts(world_, own)),
          largest_cache()};
}

int64_t Rank::largest_cache() const {
  const bool limited = device_.cuda == nullptr && !settings_.pages && !settings_.context_length;
  return limited ? largest_cpu_cache : std::numeric_limits<int64_t>::max();
}

int64_t Rank::memory_budget() const {
  if (device_.cuda == nullptr) return available_host_bytes() / placement_.node_size * 9 / 10;
  return gpu_budget(config_.memory, device_.cuda->free_bytes(), device_.cuda->total_bytes(),
                    placement_.ranks_on_gpu);
}

void Rank::print_summary() const {
  const std::string device = describe_device(placement_);
  std::string share;
  if (layout_.replicas > 1) share += fmt::format("; replica {}", mesh_->peers->rank());
  if (layout_.stages > 1) {
    const Range layers = plan_->layers();
    share += fmt::format("; layers {} to {}", layers.begin, layers.end - 1);
  }
  const std::vector<std::string> ranks = dist::gather_texts(
      world_,
      fmt::format("{}: {}; weights {}, activations {}, KV cache {}{}", dist::name_rank(world_.rank()), device,
                  format_bytes(plan_->weight_bytes()), format_bytes(plan_->activation_bytes()),
                  format_bytes(plan_->cache_bytes()), share));
  if (world_.rank() != 0) return;
  const models::ModelSpec& spec = model_.spec;
  const engine::EngineLimits& limits = plan_->limits();
  say(fmt::format("infer_dist {}: {} ({}, {}{}) in {} on {}", program_version(), quote(model_.name),
                  spec.family, count_of(std::ssize(spec.layers), "layer"),
                  config_.model.random_weights ? ", random weights" : "", describe_precision(settings_, spec),
                  count_of(world_.size(), "rank")));
  if (world_.size() > 1) say("layout: " + engine::flags_of(layout_));
  for (const std::string& note : placement_.notes) say(note);
  if (config_.parallel.one_rank_of)
    say(fmt::format("running the share of one rank of {}, without collectives",
                    *config_.parallel.one_rank_of));
  if (config_.device.attention_backend != AttentionBackend::automatic)
    say(fmt::format("attention backend: {}",
                    kernels::attention_backend_name(config_.device.attention_backend)));
  for (const std::string& line : ranks) say("  " + line);
  say(fmt::format("KV cache of {} tokens; context {}; up to {} sequences and {} tokens a step",
                  limits.cache_tokens(), limits.context_length, limits.max_sequences, limits.max_tokens));
  if (drafts_) say(drafts_->describe(model_));
  if (!settings_.context_length && limits.context_length < spec.max_positions) {
    say(fmt::format("warning: the model allows a context of {}, but the KV cache holds only {}",
                    spec.max_positions, limits.context_length));
  }
}

Buffer Rank::symmetric_arena() const {
  if (!config_.parallel.nccl_symmetric_memory) return {};
  const int64_t bytes = plan_->memory().bytes(Arena::collectives);
  dist::Window window = tensor_nccl_
                            ? tensor_nccl_->make_symmetric_window(bytes)
                            : dist::Window{.refusal = "this job does not use NCCL for tensor parallelism"};
  if (world_.rank() == 0) {
    say(window.memory ? fmt::format("NCCL registered the collectives' {} as a window", format_bytes(bytes))
                      : "going on without --nccl-symmetric-memory: " + window.refusal);
  }
  return std::move(window.memory);
}

engine::Execution Rank::execution() const {
  if (!device_.backend->prefers_buckets()) return engine::Execution::exact;
  return config_.device.enforce_eager ? engine::Execution::eager : engine::Execution::replay;
}

void Rank::start_executor() {
  const auto either = [](Communicator* nccl, Communicator& host) { return nccl != nullptr ? nccl : &host; };
  executor_->start({{tensor_group, either(tensor_nccl_.get(), *mesh_->tensor)},
                    {pipeline_group, either(pipeline_nccl_.get(), *mesh_->pipeline)}});
}

void Rank::load() {
  Buffer collectives = symmetric_arena();
  Progress progress("loading", world_.rank() == 0 ? stderr : nullptr);
  const int threads = weight_threads();
  std::vector<WeightTarget> targets;
  std::optional<weights::WeightLoading> loading;
  dist::run_together(world_, [&] {
    executor_ =
        std::make_unique<engine::Executor>(*plan_, *device_.backend, execution(), std::move(collectives));
    targets = executor_->weight_targets();
    loading.emplace(model_.weights(), targets, *device_.backend, threads, progress);
  });
  // The weights load on other threads while this one binds and captures. A rank whose loading has failed
  // still takes part, since the others wait for its collectives. `finish` reports the failure afterwards.
  const auto begun = std::chrono::steady_clock::now();
  start_executor();
  const double capturing = seconds_since(begun);
  std::string line;
  dist::run_together(world_, [&] {
    if (drafts_ && model_.draft)
      drafts_->load(model_.draft->weights(), *device_.backend, execution(), threads);
    line = fmt::format("loaded the weights in {:.1f} s", loading->finish());
  });
  if (world_.rank() != 0) return;
  if (execution() == engine::Execution::replay)
    line += fmt::format("; chose kernels and captured {} CUDA Graphs in {:.1f} s",
                        executor_->captured_graphs(), capturing);
  say(line);
}

engine::StepProfile Rank::profile(const engine::Step& step) {
  const engine::Stamp on_gpu = [this](int64_t* nanoseconds) { device_.cuda->stamp(nanoseconds); };
  return engine::profile_step(*plan_, *device_.backend, *executor_, step,
                              device_.cuda != nullptr ? on_gpu : engine::stamp_on_host);
}

std::unique_ptr<engine::MeshEngine> Rank::start_engine(ConstraintCompiler& compiler) {
  std::function<void()> select_device;
  if (placement_.gpu)
    select_device = [ordinal = placement_.gpu->ordinal] { kernels::start_cuda_device(ordinal); };
  return std::make_unique<engine::MeshEngine>(*executor_, *mesh_, &compiler,
                                              drafts_ ? &drafts_->start(&compiler) : nullptr,
                                              std::move(select_device));
}

}  // namespace infer_dist::runtime
