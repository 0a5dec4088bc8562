#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <utility>

#include "frontend/server/api_error.h"
#include "frontend/server/completion_stream.h"

namespace infer_dist {

// A request for completions, one for each of its prompts, between its connection's thread and the engine's.
class ApiCall {
 public:
  using Clock = std::chrono::steady_clock;

  // The completions have neither begun nor failed.
  ApiCall(std::vector<Completion> completions, std::optional<CompletionStream> stream, int64_t bytes);

  size_t prompts() const { return completions_.size(); }
  bool streams() const { return stream_.has_value(); }
  // It has its outcome, or nobody waits for that. What is left of it need not run.
  bool over() const { return over_; }
  // About the memory that its requests take, before anything is generated.
  int64_t bytes() const { return bytes_; }
  // Keeps the service's reservation of those bytes for as long as the call exists.
  void hold(std::shared_ptr<void> reservation) { reservation_ = std::move(reservation); }
  // On any thread. Only the first end counts. Returns whether that was this one.
  bool fail(ApiError error);

  // For the engine's thread, which borrows each completion.
  Completion take(size_t prompt) { return std::move(completions_[prompt]); }
  void show(size_t prompt, const Completion& completion);
  void give_back(size_t prompt, Completion completion);
  bool is_complete() const { return unfinished_ == 0; }
  // True the first time.
  bool note_first_token() { return !std::exchange(has_token_, true); }
  double age() const { return std::chrono::duration<double>(Clock::now() - begun_).count(); }

  // For the connection's thread: waits up to `patience` for events or the end, and takes the events.
  struct Update {
    std::string events;
    bool over = false;
  };
  Update wait(std::chrono::milliseconds timeout);
  // Once `wait` has said that it is over. The completions are whole if there is no error.
  const std::optional<ApiError>& error() const { return error_; }
  std::span<const Completion> completions() const { return completions_; }

 private:
  bool publish(std::string_view events, bool ends, std::optional<ApiError> error);

  Clock::time_point begun_ = Clock::now();
  std::vector<Completion> completions_;
  std::optional<CompletionStream> stream_;
  size_t unfinished_;
  int64_t bytes_;
  std::shared_ptr<void> reservation_;
  bool has_token_ = false;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::string events_;
  std::optional<ApiError> error_;
  std::atomic<bool> over_ = false;
};

}  // namespace infer_dist
