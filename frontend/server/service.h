#pragma once

#include <deque>
#include <functional>
#include <map>

#include "frontend/completion/completion_pool.h"
#include "frontend/server/api_call.h"
#include "frontend/server/metrics.h"

namespace infer_dist::frontend {

// The server's engine loop. It runs ApiCalls on a Generator, first come first served, and limits the number
// of open requests and their memory.
class CompletionService {
 public:
  enum class State { starting, serving, stopping };

  explicit CompletionService(int64_t max_requests, int64_t max_bytes = int64_t{1} << 30)
      : max_requests_(max_requests), max_bytes_(max_bytes) {}

  // Starts accepting requests. `run` must be called next.
  void open(engine::GeneratorLimits limits);
  // Runs on the engine's thread, until `stop` has been called and no request is open. It calls waiting(true)
  // and waiting(false) around idle waits, so that the watchdog does not take them for a hang.
  void run(engine::Generator& generator, const std::function<void(bool)>& waiting);
  // Rejects new requests, and lets the open ones finish. This and the methods below are thread-safe.
  void stop();
  // After `stop`: makes the requests that are still waiting for the engine fail.
  void cut_off() { is_cut_off_ = true; }
  bool is_cut_off() const { return is_cut_off_; }

  State state() const { return state_; }
  // Not valid while the state is `starting`.
  engine::GeneratorLimits limits() const { return limits_; }
  int64_t open_requests() const { return open_; }
  int64_t max_requests() const { return max_requests_; }
  ServerMetrics& metrics() { return metrics_; }

  // Admits a request, which counts as open until the returned handle is released. Null if the server is full
  // or not serving.
  std::shared_ptr<void> open_request();
  // Reserves memory until the returned handle is released. Null if the bytes do not fit in the budget.
  std::shared_ptr<void> reserve(int64_t bytes);
  // Blocks for one of a few parsing slots, held until the handle is released. The slots bound memory, since
  // parsing a body briefly takes many times the body's size.
  std::shared_ptr<void> acquire_parsing_slot();
  // Queues a call for the engine. The caller must hold a handle from `open_request`.
  void submit(std::shared_ptr<ApiCall> call);
  // Fails a call whose client has disconnected, unless it has already ended.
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
  engine::GeneratorLimits limits_;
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

  // Only the engine's thread uses the members from here on.
  std::deque<Prompt> waiting_;
  std::map<uint64_t, Prompt> running_;  // by key in the CompletionPool
  uint64_t next_key_ = 0;
  int64_t prompt_tokens_ = 0;
};

}  // namespace infer_dist::frontend
