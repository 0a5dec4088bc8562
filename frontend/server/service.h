#pragma once

#include <deque>
#include <functional>
#include <map>

#include "frontend/completion/completion_pool.h"
#include "frontend/server/api_call.h"
#include "frontend/server/metrics.h"

namespace infer_dist {

// Runs calls on a generator, first come first served, and bounds the requests that are open and the
// memory that they take.
class CompletionService {
 public:
  enum class State { starting, serving, stopping };

  explicit CompletionService(int64_t max_requests, int64_t max_bytes = int64_t{1} << 30)
      : max_requests_(max_requests), max_bytes_(max_bytes) {}

  // From now on it takes requests, which `run` must follow.
  void open(GeneratorLimits limits);
  // On the engine's thread. Returns when it has been told to stop and no request is open. `waiting` is told
  // when it begins and ends to wait for clients.
  void run(Generator& generator, const std::function<void(bool)>& waiting);
  // The rest is for any thread.
  void stop();
  // After `stop`: the requests that still wait for the engine are to fail.
  void cut_off() { is_cut_off_ = true; }
  bool is_cut_off() const { return is_cut_off_; }

  State state() const { return state_; }
  // Unless it is starting.
  GeneratorLimits limits() const { return limits_; }
  int64_t open_requests() const { return open_; }
  int64_t max_requests() const { return max_requests_; }
  ServerMetrics& metrics() { return metrics_; }

  // A request is open while it holds this. Null unless it is serving and has room.
  std::shared_ptr<void> open_request();
  // The bytes count as taken while this is held. Null if they do not fit beside those that are taken.
  std::shared_ptr<void> reserve(int64_t bytes);
  // Reading a body takes many times its size for a moment, so only a few threads may hold this. Others wait.
  std::shared_ptr<void> acquire_parsing_slot();
  // For an open request.
  void submit(std::shared_ptr<ApiCall> call);
  // Fails a call whose client has gone, unless it is over.
  void abandon(ApiCall& call, ApiError error);

 private:
  struct Prompt {
    std::shared_ptr<ApiCall> call;
    size_t index = 0;
  };

  bool take_calls(bool is_idle, const std::function<void(bool)>& waiting);
  void step(CompletionPool& pool);
  void fail_all();

  int64_t max_requests_;
  int64_t max_bytes_;
  GeneratorLimits limits_;
  ServerMetrics metrics_;

  std::mutex mutex_;
  std::condition_variable submitted_;
  std::atomic<State> state_ = State::starting;
  std::atomic<int64_t> open_ = 0;
  std::atomic<int64_t> reserved_bytes_ = 0;
  std::atomic<bool> is_cut_off_ = false;
  std::atomic<bool> has_abandoned_calls_ = false;
  std::condition_variable parsing_slot_freed_;
  int parsers_ = 0;
  std::vector<std::shared_ptr<ApiCall>> inbox_;
  bool failed_ = false;

  // The engine's thread's.
  std::deque<Prompt> waiting_;
  std::map<uint64_t, Prompt> running_;  // by their keys in the pool
  uint64_t next_key_ = 0;
  int64_t prompt_tokens_ = 0;
};

}  // namespace infer_dist
