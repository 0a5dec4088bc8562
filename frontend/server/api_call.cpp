#include "frontend/server/api_call.h"

namespace infer_dist::frontend {

ApiCall::ApiCall(std::vector<Completion> completions, std::optional<CompletionStream> stream, int64_t bytes)
    : completions_(std::move(completions)),
      stream_(std::move(stream)),
      unfinished_(completions_.size()),
      bytes_(bytes) {}

bool ApiCall::publish(std::string_view events, bool ends, std::optional<ApiError> error) {
  {
    const std::scoped_lock lock(mutex_);
    if (over_) return false;
    events_ += events;
    if (ends && stream_) events_ += "data: [DONE]\n\n";
    error_ = std::move(error);
    over_ = ends;
  }
  changed_.notify_one();
  return true;
}

bool ApiCall::fail(ApiError error) {
  const std::string event = stream_ ? "data: " + error.json() + "\n\n" : "";
  return publish(event, true, std::move(error));
}

void ApiCall::show(size_t prompt, const Completion& completion) {
  if (!stream_) return;
  std::string events;
  stream_->append_updates(events, prompt, completion);
  if (!events.empty()) publish(events, false, {});
}

void ApiCall::give_back(size_t prompt, Completion completion) {
  if (completion.error()) {
    fail(api_error(*completion.error()));
    return;
  }
  show(prompt, completion);
  completions_[prompt] = std::move(completion);
  if (--unfinished_ > 0) return;
  std::string events;
  if (stream_) stream_->append_end(events, completions_);
  publish(events, true, {});
}

ApiCall::Update ApiCall::wait(std::chrono::milliseconds timeout) {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, timeout, [this] { return over_ || !events_.empty(); });
  return {std::exchange(events_, {}), over_};
}

}  // namespace infer_dist::frontend
