#include "runtime/rank.h"

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cstdlib>
#include <fstream>
#include <numeric>
#include <system_error>

#include "core/base/format.h"
#include "core/ir/dump.h"
#include "dist/agreement.h"
#include "dist/self_test.h"
#include "dist/watched_backend.h"
#include "kernels/attention/backend_names.h"
#include "kernels/backends/cpu_backend.h"
#include "runtime/log.h"
#include "runtime/placement/host_resources.h"
#include "runtime/version.h"
#include "weights/loader/loader.h"

namespace infer_dist {
namespace {

// Left free on a GPU for graphs, lazily loaded kernels and NCCL's buffers.
constexpr int64_t gpu_reserve = int64_t{1} << 30;
// A CPU is too slow to use more, and its memory is shared with other people's work.
constexpr int64_t largest_cpu_cache = int64_t{8} << 30;

// The path may be a pipe or a device, which a rename would replace.
void write_in_place(const std::string& path, const std::string& text) {
  std::ofstream file(path);
  file << text;
  file.close();
  if (!file) throw InputError("cannot write {}: {}", path, std::generic_category().message(errno));
}

// Empty if the user has no folder for caches. Ranks that take turns on a GPU cannot time it.
std::optional<std::filesystem::path> tuning_folder(const Placement& placement) {
  if (placement.ranks_on_gpu > 1) return std::nullopt;
  for (const auto& [variable, below] :
       {std::pair("INFER_DIST_CACHE", ""), {"XDG_CACHE_HOME", "infer_dist"}, {"HOME", ".cache/infer_dist"}}) {
    const char* value = std::getenv(variable);
    if (value != nullptr && *value != '\0') return std::filesystem::path(value) / below;
  }
  return std::filesystem::path();
}

// Reductions take no 64-bit numbers.
std::vector<int64_t> gather_counts(Communicator& group, int64_t count) {
  std::vector<int64_t> counts(group.size());
  group.all_gather(&count, counts.data(), sizeof count, DType::uint8);
  return counts;
}

}  // namespace

PlanSettings plan_settings(const Options& options, const ModelSpec& spec, bool on_gpu) {
  PlanSettings settings{.float8_cache = options.float8_cache,
                        .matrices = options.dtype,
                        .context_length = options.max_model_len,
                        .max_sequences = options.max_num_seqs.value_or(on_gpu ? 1024 : 64),
                        .pages = options.num_gpu_blocks_override,
                        .steps_in_flight = on_gpu ? 2 : 1,
                        .prefix_caching = !options.no_prefix_caching,
                        .reproducible = options.reproducible,
                        .isolated = options.one_rank_of.has_value()};
  settings.max_tokens =
      options.max_num_batched_tokens.value_or(std::max(on_gpu ? 8192 : 512, settings.max_sequences));
  if (on_gpu) {
    settings.activations =
        options.dtype.value_or(spec.dtype == DType::float16 ? DType::float16 : DType::bfloat16);
    settings.matrices = settings.activations;
  } else if (options.dtype == DType::float32) {
    settings.matrices.reset();  // widening as they are read gives the same numbers, from half the bytes
  }
  return settings;
}

int64_t gpu_budget(const Options& options, int64_t free_bytes, int64_t total_bytes, int32_t ranks_on_gpu) {
  const auto spared =
      static_cast<int64_t>(static_cast<double>(total_bytes) * (1 - options.gpu_memory_utilization));
  return (free_bytes - std::max(spared, gpu_reserve * ranks_on_gpu)) / ranks_on_gpu;
}

std::string describe_precision(const PlanSettings& settings, const ModelSpec& spec) {
  std::string text(name_of(settings.activations));
  const DType matrices = settings.matrices.value_or(settings.activations);
  if (matrices != settings.activations) text += fmt::format(" with {} weights", name_of(matrices));
  if (spec.quantization) text += ", fp8 layers";
  if (settings.float8_cache) text += ", fp8 KV cache";
  return text;
}

void print_engine_counts(const ServedCounts& counts, const Options& options) {
  if (counts.preemptions > 0)
    say(fmt::format("the KV cache ran out, and sequences were preempted {}",
                    count_of(counts.preemptions, "time")));
  if (!options.speculation) return;
  const DraftCounts& drafts = counts.drafts;
  say(fmt::format("accepted {} of {} in {}", drafts.accepted, count_of(drafts.drafted, "draft"),
                  count_of(drafts.verifications, "verification")));
}

Rank::Rank(HostGroup& world, const Options& options, const Placement& placement, const ModelFiles& model)
    : world_(world),
      options_(options),
      placement_(placement),
      model_(model),
      settings_(plan_settings(options, model.spec, placement.gpu.has_value())) {
  run_together(world, [&] {
    const KernelOptions kernels{.fixed_order = options.reproducible,
                                .attention_backend = options.attention_backend};
    if (placement.gpu) {
      placement.gpu_started.get();
      std::unique_ptr<CudaBackend> cuda =
          make_cuda_backend(placement.gpu->ordinal, kernels, tuning_folder(placement));
      cuda_ = cuda.get();
      backend_ = std::move(cuda);
      if (placement.any_gpu_shared) let_nccl_share_gpus(world.rank(), placement.single_host);
    } else {
      backend_ = make_cpu_backend(placement.threads, kernels);
    }
    backend_ = watch_backend(std::move(backend_), activity_of(world),
                             placement.gpu ? ActivityKind::device : ActivityKind::kernel);
  });
  // NCCL has yet to take its memory.
  const JobMemory memory = job_memory(cuda_ != nullptr ? gpu_reserve : 0);
  run_together(world, [&] { layout_ = layout_of_job(options, placement.hosts, memory); });
  const Mesh& mesh = mesh_.emplace(world, layout_, placement.hosts);
  run_together(world, [&] {
    const TensorParallel parallel{tensor_group, mesh.tensor->rank(),
                                  options.one_rank_of.value_or(layout_.tensor)};
    plan_ = std::make_unique<RankPlan>(model.spec, &model.weights(), settings_, parallel, *backend_,
                                       mesh.stage());
  });
  tensor_nccl_ = join_with_nccl(*mesh.tensor);
  pipeline_nccl_ = join_with_nccl(*mesh.pipeline);
  plan_->set_pages(agree_on_pages());
  if (!options.dump_graph.empty())
    run_on_first(world, [&] { write_in_place(options.dump_graph, dump(plan_->graph(), plan_->order())); });
  print_summary();
}

std::unique_ptr<NcclGroup> Rank::join_with_nccl(HostGroup& group) {
  if (cuda_ == nullptr || group.size() == 1) return nullptr;
  std::unique_ptr<NcclGroup> nccl;
  std::exception_ptr failure;  // that only this group knows of
  try {
    nccl = make_nccl_group(group, cuda_->stream());
  } catch (const SharedFailure&) {
    failure = std::current_exception();
  }
  run_together(world_, [&] {
    if (failure) std::rethrow_exception(failure);
    self_test(*nccl, "NCCL", backend_.get());
  });
  return nccl;
}

int64_t Rank::plan_drafts(int64_t budget) {
  if (!options_.speculation || mesh_->replica->rank() != 0) return 0;
  std::optional<RankPlan> plan;
  if (const std::optional<DraftModel> model = model_.draft_model())
    plan = plan_draft(*model, *plan_, budget, largest_cache());
  const int64_t bytes = plan ? plan->total_bytes() : 0;
  drafts_.emplace(*options_.speculation, *plan_, std::move(plan), cuda_ != nullptr);
  return bytes;
}

int32_t Rank::agree_on_pages() {
  int32_t pages = 0;
  try {
    run_together(world_, [&] {
      const int64_t planned = plan_->weight_bytes() + plan_->activation_bytes();
      int64_t budget = memory_budget();
      budget -= plan_drafts(budget);
      pages = plan_->affordable_pages(planned + std::min(budget - planned, largest_cache()));
    });
  } catch (const SharedFailure& failure) {
    if (!failure.bad_input() || options_.one_rank_of) throw;
    throw SharedFailure(failure.what() + advise_layout(placement_.hosts, job_memory(0)), true);
  }
  world_.all_reduce(&pages, &pages, 1, DType::int32, Reduction::min);
  return pages;
}

JobMemory Rank::job_memory(int64_t held_back) {
  int64_t own = 0;
  run_together(world_, [&] { own = memory_budget() - held_back; });
  return {model_, settings_, *backend_, std::ranges::min(gather_counts(world_, own)), largest_cache()};
}

int64_t Rank::largest_cache() const {
  const bool limited = cuda_ == nullptr && !settings_.pages && !settings_.context_length;
  return limited ? largest_cpu_cache : std::numeric_limits<int64_t>::max();
}

int64_t Rank::memory_budget() const {
  if (cuda_ == nullptr) return available_host_bytes() / placement_.node_size * 9 / 10;
  return gpu_budget(options_, cuda_->free_bytes(), cuda_->total_bytes(), placement_.ranks_on_gpu);
}

void Rank::print_summary() const {
  const std::string device =
      placement_.gpu ? fmt::format("{} ({})", placement_.gpu->name, placement_.gpu->uuid.substr(0, 12))
                     : fmt::format("CPU, {}", count_of(placement_.threads, "thread"));
  std::string share;
  if (layout_.replicas > 1) share += fmt::format("; replica {}", mesh_->peers->rank());
  if (layout_.stages > 1) {
    const Range layers = plan_->layers();
    share += fmt::format("; layers {} to {}", layers.begin, layers.end - 1);
  }
  const std::vector<std::string> ranks =
      gather_texts(world_, fmt::format("{}: {}; weights {}, activations {}, KV cache {}{}",
                                       name_rank(world_.rank()), device, format_bytes(plan_->weight_bytes()),
                                       format_bytes(plan_->activation_bytes()),
                                       format_bytes(plan_->cache_bytes()), share));
  if (world_.rank() != 0) return;
  const ModelSpec& spec = model_.spec;
  const EngineLimits& limits = plan_->limits();
  say(fmt::format("infer_dist {}: {} ({}, {}{}) in {} on {}", program_version(), quote(model_.name),
                  spec.family, count_of(std::ssize(spec.layers), "layer"),
                  options_.random_weights ? ", random weights" : "", describe_precision(settings_, spec),
                  count_of(world_.size(), "rank")));
  if (world_.size() > 1) say("layout: " + flags_of(layout_));
  for (const std::string& note : placement_.notes) say(note);
  if (options_.one_rank_of)
    say(fmt::format("running the share of one rank of {}, without collectives", *options_.one_rank_of));
  if (options_.attention_backend != AttentionBackend::automatic)
    say(fmt::format("attention backend: {}", name_of(options_.attention_backend)));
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
  if (!options_.nccl_symmetric_memory) return {};
  const int64_t bytes = plan_->memory().bytes(Arena::collectives);
  Window window = tensor_nccl_ ? tensor_nccl_->make_symmetric_window(bytes)
                               : Window{.refusal = "this job does not use NCCL for tensor parallelism"};
  if (world_.rank() == 0) {
    say(window.memory ? fmt::format("NCCL registered the collectives' {} as a window", format_bytes(bytes))
                      : "going on without --nccl-symmetric-memory: " + window.refusal);
  }
  return std::move(window.memory);
}

void Rank::load() {
  const Execution execution = !backend_->prefers_buckets() ? Execution::exact
                              : options_.enforce_eager     ? Execution::eager
                                                           : Execution::replay;
  Buffer collectives = symmetric_arena();
  Progress progress("loading", world_.rank() == 0 ? stderr : nullptr);
  const int threads = std::max(placement_.threads, 2);
  std::vector<WeightTarget> targets;
  std::optional<WeightLoading> loading;
  run_together(world_, [&] {
    executor_ = std::make_unique<Executor>(*plan_, *backend_, execution, std::move(collectives));
    targets = executor_->weight_targets();
    loading.emplace(model_.weights(), targets, *backend_, threads, progress);
  });
  const auto either = [](Communicator* nccl, Communicator& host) { return nccl != nullptr ? nccl : &host; };
  // A rank whose loading has failed takes part all the same, since the others wait for its collectives.
  const auto begun = std::chrono::steady_clock::now();
  executor_->start({{tensor_group, either(tensor_nccl_.get(), *mesh_->tensor)},
                    {pipeline_group, either(pipeline_nccl_.get(), *mesh_->pipeline)}});
  const double capturing = seconds_since(begun);
  std::string line;
  run_together(world_, [&] {
    if (drafts_ && model_.draft) drafts_->load(model_.draft->weights(), *backend_, execution, threads);
    line = fmt::format("loaded the weights in {:.1f} s", loading->finish());
  });
  if (world_.rank() != 0) return;
  if (execution == Execution::replay)
    line += fmt::format("; chose kernels and captured {} CUDA Graphs in {:.1f} s",
                        executor_->captured_graphs(), capturing);
  say(line);
}

StepProfile Rank::profile(const Step& step) {
  const Stamp on_gpu = [this](int64_t* nanoseconds) { cuda_->stamp(nanoseconds); };
  return profile_step(*plan_, *backend_, *executor_, step, cuda_ != nullptr ? on_gpu : stamp_on_host);
}

ServedCounts Rank::serve(const std::function<void(Generator&)>& drive, ConstraintCompiler* compiler) {
  const SteppingScope stepping(activity_of(world_));
  std::exception_ptr refusal;
  const auto drive_or_refuse = [&](Generator& generator) {
    try {
      drive(generator);
    } catch (const InputError&) {
      refusal = std::current_exception();
    }
  };
  ServedCounts counts = infer_dist::serve(*executor_, *mesh_, drive_or_refuse, compiler,
                                          drafts_ ? &drafts_->start(compiler) : nullptr);
  run_on_first(world_, [&] {
    if (refusal) std::rethrow_exception(refusal);
  });
  for (int64_t* count : {&counts.steps, &counts.replayed_steps, &counts.preemptions,
                         &counts.drafts.verifications, &counts.drafts.drafted, &counts.drafts.accepted}) {
    const std::vector<int64_t> all = gather_counts(world_, *count);
    *count = std::reduce(all.begin(), all.end());
  }
  return counts;
}

}  // namespace infer_dist
