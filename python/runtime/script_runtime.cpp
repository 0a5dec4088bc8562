#include "python/runtime/script_runtime.h"

#include <utility>

#include "dist/agreement.h"
#include "frontend/job/batch_job.h"
#include "python/runtime/batch.h"

namespace infer_dist::python {
namespace {

// Keeps each broadcast far below MPI's limit of 2 GiB.
constexpr size_t list_bytes = 16 << 20;

std::vector<std::string> join_into_lists(std::vector<std::string> outputs) {
  std::vector<std::string> lists;
  for (std::string& output : outputs) {
    if (lists.empty() || lists.back().size() > list_bytes) {
      lists.emplace_back("[");
    } else {
      lists.back().back() = ',';
    }
    lists.back().append(std::exchange(output, {})).append("]");
  }
  return lists;
}

}  // namespace

ScriptRuntime::ScriptRuntime(const runtime::RuntimeConfig& config, const dist::World& world)
    : config_(config), ranks_(world.ranks()), runtime_(config, world) {
  runtime_.load();
  runtime_.pause();
}

std::string ScriptRuntime::describe() {
  if (!runtime_.is_first()) return dist::broadcast_text(ranks_, "", 0);
  const frontend::RequestDefaults& defaults = runtime_.context().defaults;
  const SamplingParams& sampling = defaults.sampling;
  const int32_t context = runtime_.rank().limits().context_length;
  const bool cut = context < config_.model.max_model_len.value_or(runtime_.model()->spec.max_positions);
  return dist::broadcast_text(
      ranks_,
      fmt::format(R"({{"context":{},"context_is_cut":{},"defaults":{{"temperature":{},"top_p":{},"top_k":{},)"
                  R"("min_p":{},"repetition_penalty":{},"presence_penalty":{},"frequency_penalty":{}{}}}}})",
                  context, cut, sampling.temperature, sampling.top_p, sampling.top_k, sampling.min_p,
                  sampling.repetition_penalty, sampling.presence_penalty, sampling.frequency_penalty,
                  defaults.max_tokens ? fmt::format(R"(,"max_tokens":{})", *defaults.max_tokens) : ""),
      0);
}

frontend::ModelContext ScriptRuntime::context_with(const std::string& chat_template) {
  if (!chat_template.empty() && !(other_text_ && other_template_ == chat_template)) {
    runtime::RequestConfig requests = config_.requests;
    requests.chat.chat_template = other_template_ = chat_template;
    other_text_.emplace(*runtime_.model(), requests, config_.reproducible);
  }
  frontend::ModelContext context = runtime_.context();
  if (!chat_template.empty()) context.chat = other_text_.value().context.chat;
  context.chat.now = frontend::creation_time(config_.reproducible);
  return context;
}

std::optional<ScriptRuntime::Outputs> ScriptRuntime::complete(std::span<const std::string> requests,
                                                              const std::string& chat_template,
                                                              bool shows_progress,
                                                              const std::function<bool()>& interrupted) {
  runtime_.require_weights();
  const BatchSettings settings{requests_, shows_progress, runtime_.placement().threads, interrupted};
  std::optional<std::vector<frontend::Completion>> completions;
  dist::run_on_first(ranks_, [&] {
    completions = read_batch(requests, context_with(chat_template), runtime_.limits(), settings);
  });

  std::optional<std::vector<std::string>> outputs;
  runtime_.resume_for([&] {
    if (completions) outputs = run_batch(std::move(*completions), runtime_, settings);
  });

  Outputs result{requests_};
  if (outputs) result.lists = join_into_lists(std::move(*outputs));
  int32_t lists = outputs ? static_cast<int32_t>(result.lists.size()) : -1;
  ranks_.broadcast(&lists, 1, DType::int32, 0);
  if (lists < 0) return std::nullopt;
  result.lists.resize(lists);
  for (std::string& list : result.lists) list = dist::broadcast_text(ranks_, std::move(list), 0);
  requests_ += std::ssize(requests);
  return result;
}

}  // namespace infer_dist::python
