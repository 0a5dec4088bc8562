#include "runtime/graph/graph_runner.h"

#include <algorithm>
#include <chrono>

#include "core/base/format.h"
#include "dist/agreement.h"
#include "engine/graph/host_evaluator.h"
#include "runtime/log.h"

namespace infer_dist::runtime {
namespace {

constexpr std::string_view rank_placeholder = "{rank}";

std::string specialisation_key(const models::OnnxRequest& request) {
  std::string key;
  for (const auto& [name, type] : request.types)
    key += fmt::format("{} {} {}\n", name.size(), name, describe(type));
  for (const auto& [name, value] : request.values)
    key.append(name).append(reinterpret_cast<const char*>(value.data.get()), value.bytes());
  return key;
}

}  // namespace

std::string for_rank(std::string text, int rank) {
  for (size_t at = 0; (at = text.find(rank_placeholder, at)) != std::string::npos;)
    text.replace(at, rank_placeholder.size(), std::to_string(rank));
  return text;
}

GraphRunner::GraphRunner(GraphConfig config, const dist::World& world)
    : config_(std::move(config)), ranks_(world.ranks()) {
  placement_ = place_rank(ranks_, config_.device, false);
  dist::run_together(ranks_, [&] {
    model_ = config_.serialized ? models::parse_onnx(*config_.serialized, std::nullopt)
                                : models::read_onnx(for_rank(config_.model, ranks_.rank()));
  });
  config_.serialized.reset();
  is_sharded_ = ranks_.size() > 1 && !models::has_collectives(model_) &&
                config_.model.find(rank_placeholder) == std::string::npos;
  const std::vector<int64_t> sharded =
      dist::gather_counts(ranks_, is_sharded_ ? model_.weight_elements() : -1);
  if (std::ranges::count(sharded, sharded[0]) != ranks_.size() &&
      std::ranges::count(sharded, -1) != ranks_.size())
    throw dist::SharedFailure(
        "the ranks were given different models, but to be sharded they need the same one", true);

  const RankDevice& device = device_.emplace(ranks_, placement_, KernelOptions{});
  nccl_ = device.join_with_nccl(ranks_, ranks_);
  finished_ = device.backend->make_event();
  evaluate_ = engine::make_host_evaluator(placement_.threads);
  constants_.emplace(*device.backend, evaluate_);
  inputs_.emplace(model_, *device.backend, device.cuda != nullptr);
}

std::vector<GraphArray> GraphRunner::run(const GraphArrays& inputs, bool outputs_on_gpu) {
  dist::run_together(ranks_, [&] {
    // The caller's work on these arrays is ordered before our stream, but blocking copies do not use that
    // stream.
    if (std::ranges::any_of(inputs, [](const auto& input) { return input.second.on_gpu; })) wait();
    select_plan(inputs);
    addresses_ = inputs_->place(last_plan().graph(), inputs);
  });
  if (is_sharded_) require_same_inputs(inputs);
  launch();
  wait();
  std::vector<GraphArray> outputs;
  dist::run_together(ranks_, [&] {
    check_indices();
    for (size_t at = 0; at < model_.outputs.size(); ++at)
      outputs.push_back(take_output(at, outputs_on_gpu && device_->cuda != nullptr));
  });
  return outputs;
}

void GraphRunner::select_plan(const GraphArrays& inputs) {
  models::OnnxRequest request{
      inputs_->types(inputs), {}, config_.dtype, {tensor_group, ranks_.rank(), ranks_.size()}};
  while (true) {
    for (const std::string& name : shape_inputs_) {
      if (inputs.contains(name)) request.values[name] = inputs_->read(inputs.at(name));
    }
    std::string key = specialisation_key(request);
    if (const auto found = std::ranges::find(plans_, key, &Specialisation::key); found != plans_.end())
      return plans_.splice(plans_.begin(), plans_, found);
    try {
      return compile(request, std::move(key));
    } catch (const models::NeedsInputValues& needed) {
      shape_inputs_.insert(needed.names.begin(), needed.names.end());
    }
  }
}

void GraphRunner::compile(const models::OnnxRequest& request, std::string key) {
  models::ImportedGraph imported = models::import_onnx(model_, request, evaluate_);
  if (plans_.size() == most_plans) {
    evicted_captures_ += plans_.back().plan->captures();
    plans_.pop_back();
  }
  const engine::GraphSettings settings{config_.dtype, device_->cuda != nullptr,
                                       is_sharded_ ? request.ranks : TensorParallel{}};
  const Groups groups = {{tensor_group, nccl_ ? static_cast<Communicator*>(nccl_.get()) : &ranks_}};
  auto plan = std::make_unique<engine::GraphPlan>(std::move(imported.graph), settings, evaluate_, *constants_,
                                                  *device_->backend, groups);
  plans_.push_front({std::move(key), std::move(imported.checks), std::move(plan)});
  constants_->prune();
  ++plans_made_;
}

// Ranks with different inputs would sum unrelated parts. Of arrays on the GPU, only the types are compared.
void GraphRunner::require_same_inputs(const GraphArrays& inputs) const {
  const std::hash<std::string_view> hash;
  size_t digest = hash(plans_.front().key);
  for (const auto& [name, array] : inputs) {
    if (!array.on_gpu)
      digest = digest * 31 +
               hash({reinterpret_cast<const char*>(array.data.get()), static_cast<size_t>(array.bytes())});
  }
  const std::vector<int64_t> digests = dist::gather_counts(ranks_, static_cast<int64_t>(digest));
  if (std::ranges::count(digests, digests[0]) != ranks_.size())
    throw dist::SharedFailure(
        "the ranks were given different inputs, but a sharded model needs the same on all", true);
}

void GraphRunner::launch() {
  plans_.front().plan->launch(addresses_,
                              device_->backend->prefers_buckets() && !config_.device.enforce_eager);
}

void GraphRunner::wait() {
  finished_->record();
  finished_->wait();
}

void GraphRunner::check_indices() const {
  std::map<const void*, int64_t> read;  // layers often check the same indices
  size_t at = model_.outputs.size();
  for (const models::IndexCheck& check : plans_.front().checks) {
    const auto [entry, is_new] = read.try_emplace(last_plan().output(at++, addresses_));
    if (is_new) device_->backend->read(&entry->second, entry->first, sizeof entry->second);
    check.require_valid(entry->second);
  }
}

GraphArray GraphRunner::take_output(size_t at, bool on_gpu) {
  const Graph& graph = last_plan().graph();
  const TensorType& type = graph.type(graph.outputs()[at].value);
  GraphArray array{type.dtype, extents_of(type), nullptr, on_gpu};
  array.data = on_gpu ? device_->backend->allocate(std::max<int64_t>(array.bytes(), 1))
                      : HostTensor::zeros(array.dtype, array.shape).data;
  if (array.bytes() > 0)
    device_->backend->read(array.data.get(), last_plan().output(at, addresses_), array.bytes());
  return array;
}

const engine::GraphPlan& GraphRunner::last_plan() const {
  if (plans_.empty()) throw InputError("the graph has not run yet");
  return *plans_.front().plan;
}

std::string GraphRunner::summary() {
  std::string text =
      fmt::format("{}; weights {}, activations {}", describe_device(placement_),
                  format_bytes(constants_->prune()), format_bytes(last_plan().activation_bytes()));
  if (!is_sharded_) return text;
  const auto weights = static_cast<double>(std::max<int64_t>(model_.weight_elements(), 1));
  const double cut = std::min(100 * static_cast<double>(last_plan().cut_weights()) / weights, 100.0);
  return text +
         fmt::format("; {:.0f}% of the model's weights are sharded, and {:.0f}% replicated", cut, 100 - cut);
}

double GraphRunner::repeat(int64_t count) {
  static_cast<void>(last_plan());
  launch();  // this one may capture
  wait();
  const auto begun = std::chrono::steady_clock::now();
  for (int64_t run = 0; run < count; ++run) launch();
  wait();
  return seconds_since(begun) / static_cast<double>(count);
}

std::vector<engine::KernelTime> GraphRunner::profile() {
  static_cast<void>(last_plan());
  const engine::Stamp on_gpu = [this](int64_t* nanoseconds) { device_->cuda->stamp(nanoseconds); };
  return plans_.front().plan->profile(addresses_, device_->cuda != nullptr ? on_gpu : engine::stamp_on_host);
}

int64_t GraphRunner::captures_made() const {
  int64_t count = evicted_captures_;
  for (const Specialisation& each : plans_) count += each.plan->captures();
  return count;
}

}  // namespace infer_dist::runtime
