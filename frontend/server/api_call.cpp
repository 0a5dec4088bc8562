#include "frontend/server/api_call.h"

namespace infer_dist {

Call::Call(std::vector<Completion> completions, std::optional<CompletionStream> stream, int64_t bytes)
    : completions_(std::move(completions)),
      stream_(std::move(stream)),
      unfinished_(completions_.size()),
      bytes_(bytes) {}

bool Call::publish(std::string_view events, bool ends, std::optional<ApiError> error) {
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

bool Call::fail(ApiError error) {
  const std::string event = stream_ ? "data: " + error.json() + "\n\n" : "";
  return publish(event, true, std::move(error));
}

void Call::show(size_t prompt, const Completion& completion) {
  if (!stream_) return;
  std::string events;
  stream_->append_news(events, prompt, completion);
  if (!events.empty()) publish(events, false, {});
}

void Call::give_back(size_t prompt, Completion completion) {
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

Call::News Call::wait(std::chrono::milliseconds patience) {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, patience, [this] { return over_ || !events_.empty(); });
  return {std::exchange(events_, {}), over_};
}

}  // namespace infer_dist
