#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <utility>

#include "frontend/server/api_error.h"
#include "frontend/server/completion_stream.h"

namespace infer_dist::frontend {

// One completion or chat request of the server, with a Completion for each of its prompts. It is shared
// between the connection's thread, which waits for output, and the engine's thread, which produces it.
class ApiCall {
 public:
  using Clock = std::chrono::steady_clock;

  // None of the completions may have started or failed. `stream` is set for a streaming request.
  ApiCall(std::vector<Completion> completions, std::optional<CompletionStream> stream, int64_t bytes);

  size_t prompts() const { return completions_.size(); }
  bool streams() const { return stream_.has_value(); }
  // True once the call has succeeded, failed or been abandoned. Its remaining prompts need not run.
  bool over() const { return over_; }
  // The estimated memory of its requests, before anything is generated.
  int64_t bytes() const { return bytes_; }
  // Keeps the service's reservation of `bytes()` for as long as the call exists.
  void hold(std::shared_ptr<void> reservation) { reservation_ = std::move(reservation); }
  // Thread-safe. Ends the call with an error, or returns false if it has already ended.
  bool fail(ApiError error);

  // For the engine's thread. It takes each prompt's completion to run it, shows its progress after every
  // step, and gives it back when it has finished.
  Completion take(size_t prompt) { return std::move(completions_[prompt]); }
  void show(size_t prompt, const Completion& completion);
  void give_back(size_t prompt, Completion completion);
  bool is_complete() const { return unfinished_ == 0; }
  // Returns true only on the first call, for the time-to-first-token metric.
  bool note_first_token() { return !std::exchange(has_token_, true); }
  double age() const { return std::chrono::duration<double>(Clock::now() - begun_).count(); }

  // For the connection's thread: `wait` blocks up to `timeout` for new stream events or the end, and takes
  // the events.
  struct Update {
    std::string events;
    bool over = false;
  };
  Update wait(std::chrono::milliseconds timeout);
  // Only valid once `wait` has reported the end. The completions are complete unless there is an error.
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

}  // namespace infer_dist::frontend
