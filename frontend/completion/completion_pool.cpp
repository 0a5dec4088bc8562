#include "frontend/completion/completion_pool.h"

#include <utility>

#include "frontend/protocol/request_limits.h"

namespace infer_dist::frontend {
namespace {

engine::SequenceId sequence_id(uint64_t key, int32_t index) { return key * max_samples + index; }

}  // namespace

void CompletionPool::add(uint64_t key, Completion completion) {
  budget_.add_request(completion.request());
  running_.emplace(key, std::move(completion));
  starting_.push_back(key);
  start_choices();
}

std::vector<CompletionPool::Finished> CompletionPool::step() {
  start_choices();
  if (!generator_.idle()) {
    for (engine::SequenceUpdate& update : generator_.poll()) route(std::move(update));
  }
  start_choices();
  return std::exchange(finished_, {});
}

const Completion* CompletionPool::find(uint64_t key) const {
  const auto found = running_.find(key);
  return found == running_.end() ? nullptr : &found->second;
}

void CompletionPool::start_choices() {
  while (!starting_.empty() && (has_room() || generator_.idle())) {
    const uint64_t key = starting_.front();
    Completion& completion = running_.at(key);
    const engine::SequenceId id = sequence_id(key, completion.started_sequences());
    if (auto sequence = completion.start_choice()) {
      budget_.add_sample(completion.request());
      generator_.submit(id, std::move(*sequence));
    }
    if (completion.all_started()) starting_.pop_front();
    if (completion.finished()) retire(key);
  }
}

void CompletionPool::route(engine::SequenceUpdate update) {
  const engine::SequenceId id = update.id;
  const uint64_t key = id / max_samples;
  const auto index = static_cast<int32_t>(id % max_samples);
  cached_tokens_ += update.cached_tokens;
  // An earlier update of the same step may have ended the request or the choice.
  const auto found = running_.find(key);
  if (found == running_.end()) return;
  Completion& completion = found->second;
  if (!completion.is_running(index)) return;

  const int64_t tokens_before = completion.completion_tokens();
  const bool last_update = update.finish.has_value();
  completion.apply(index, std::move(update));
  generated_tokens_ += completion.completion_tokens() - tokens_before;

  if (completion.error()) {
    drop_choices(key, completion);
  } else if (!completion.is_running(index)) {
    budget_.remove_sample(completion.request());
    if (!last_update) generator_.cancel(id);
  }
  if (completion.finished()) retire(key);
}

void CompletionPool::cancel(uint64_t key) {
  const auto entry = running_.extract(key);
  if (!entry) return;
  drop_choices(key, entry.mapped());
  budget_.remove_request(entry.mapped().request());
}

void CompletionPool::drop_choices(uint64_t key, const Completion& completion) {
  for (int32_t index = 0; index < completion.started_sequences(); ++index) {
    if (!completion.is_running(index)) continue;
    budget_.remove_sample(completion.request());
    generator_.cancel(sequence_id(key, index));
  }
  std::erase(starting_, key);
}

void CompletionPool::retire(uint64_t key) {
  finished_.push_back({key, std::move(running_.extract(key).mapped())});
  const Completion& completion = finished_.back().completion;
  budget_.remove_request(completion.request());
  if (completion.request().scoring && !completion.error())
    scored_prompt_tokens_ += std::ssize(completion.request().prompt);
}

}  // namespace infer_dist::frontend
