#include "frontend/server/service.h"

namespace infer_dist::frontend {
namespace {

ApiError engine_failure() { return {500, error_codes::engine_crashed, "the engine has failed"}; }

}  // namespace

void CompletionService::open(engine::GeneratorLimits limits) {
  const std::scoped_lock lock(mutex_);
  limits_ = limits;
  if (state_ == State::starting) state_ = State::serving;
}

void CompletionService::stop() {
  const std::scoped_lock lock(mutex_);
  state_ = State::stopping;
}

std::shared_ptr<void> CompletionService::open_request() {
  const std::scoped_lock lock(mutex_);
  if (state_ != State::serving || open_ >= max_requests_) return nullptr;
  ++open_;
  return {this, [](CompletionService* service) { --service->open_; }};
}

std::shared_ptr<void> CompletionService::reserve(int64_t bytes) {
  const std::scoped_lock lock(mutex_);
  // If nothing else is reserved, a request is admitted however large it is, since it could otherwise never
  // run.
  if (reserved_bytes_ > 0 && reserved_bytes_ + bytes > max_bytes_) return nullptr;
  reserved_bytes_ += bytes;
  return {this, [bytes](CompletionService* service) { service->reserved_bytes_ -= bytes; }};
}

std::shared_ptr<void> CompletionService::acquire_parsing_slot() {
  constexpr int max_parsers = 8;
  {
    std::unique_lock lock(mutex_);
    parsing_slot_freed_.wait(lock, [this] { return parsers_ < max_parsers; });
    ++parsers_;
  }
  return {this, [](CompletionService* service) {
            const std::scoped_lock lock(service->mutex_);
            --service->parsers_;
            service->parsing_slot_freed_.notify_one();
          }};
}

void CompletionService::abandon(ApiCall& call, ApiError error) {
  if (!call.fail(std::move(error))) return;
  metrics_.count_abandoned();
  has_abandoned_calls_ = true;
}

void CompletionService::submit(std::shared_ptr<ApiCall> call) {
  const std::scoped_lock lock(mutex_);
  if (failed_) call->fail(engine_failure());
  inbox_.push_back(std::move(call));
  submitted_.notify_one();
}

// Moves submitted calls to `waiting_`, and waits briefly for one if idle. Returns false once the server has
// drained.
bool CompletionService::take_calls(bool is_idle, const std::function<void(bool)>& waiting) {
  constexpr std::chrono::milliseconds idle_wait{50};
  std::unique_lock lock(mutex_);
  if (is_idle) {
    if (state_ == State::stopping && open_ == 0 && inbox_.empty()) return false;
    waiting(true);
    submitted_.wait_for(lock, idle_wait, [this] { return !inbox_.empty(); });
    waiting(false);
  }
  for (const std::shared_ptr<ApiCall>& call : std::exchange(inbox_, {})) {
    for (size_t index = 0; index < call->prompts(); ++index) waiting_.push_back({call, index});
  }
  return true;
}

void CompletionService::step(CompletionPool& pool) {
  // Free the memory of abandoned calls now, rather than when they reach the front of the queue.
  if (has_abandoned_calls_.exchange(false))
    std::erase_if(waiting_, [](const Prompt& prompt) { return prompt.call->over(); });
  std::erase_if(running_, [&](const auto& entry) {
    const bool over = entry.second.call->over();
    if (over) pool.cancel(entry.first);
    return over;
  });
  for (; !waiting_.empty() && (pool.wants_more() || pool.idle()); waiting_.pop_front()) {
    const Prompt& prompt = waiting_.front();
    if (prompt.call->over()) continue;
    Completion completion = prompt.call->take(prompt.index);
    prompt_tokens_ += std::ssize(completion.request().prompt);
    running_.emplace(next_key_, prompt);
    pool.add(next_key_++, std::move(completion));
  }

  const auto note_tokens = [&](ApiCall& call, const Completion& completion) {
    if (completion.completion_tokens() > 0 && call.note_first_token()) metrics_.time_first_token(call.age());
  };
  for (auto& [key, completion] : pool.step()) {
    const Prompt prompt = running_.extract(key).mapped();
    note_tokens(*prompt.call, completion);
    prompt.call->give_back(prompt.index, std::move(completion));
    if (prompt.call->is_complete()) metrics_.time_request(prompt.call->age());
  }
  for (const auto& [key, prompt] : running_) {
    const Completion& completion = *pool.find(key);
    note_tokens(*prompt.call, completion);
    prompt.call->show(prompt.index, completion);
  }
}

void CompletionService::fail_all() {
  const std::scoped_lock lock(mutex_);
  failed_ = true;
  state_ = State::stopping;
  for (const std::shared_ptr<ApiCall>& call : inbox_) call->fail(engine_failure());
  for (const Prompt& prompt : waiting_) prompt.call->fail(engine_failure());
  for (const auto& [key, prompt] : running_) prompt.call->fail(engine_failure());
}

void CompletionService::run(engine::Generator& generator, const std::function<void(bool)>& waiting) try {
  CompletionPool pool(generator);
  while (take_calls(pool.idle() && waiting_.empty(), waiting)) {
    step(pool);
    // Steps that were in flight when the last sequences ended still hold KV pages. Retire them, so that the
    // metric falls to zero.
    if (pool.idle() && generator.held_pages() > 0) generator.poll();
    metrics_.set_engine({std::ssize(running_), std::ssize(waiting_), generator.held_pages(), prompt_tokens_,
                         pool.cached_tokens(), pool.generated_tokens()});
  }
} catch (const std::exception&) {
  fail_all();
  throw;
}

}  // namespace infer_dist::frontend
