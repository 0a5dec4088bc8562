#include "engine/execute/replica_link.h"

#include <deque>

#include "dist/agreement.h"

// The protocol: a message is a serialised Step. If that step lacks its logits processing, the next message
// holds it. In a pipeline, a step always comes with its logits processing, because the host has each of a
// sequence's tokens before it schedules the next. An empty message ends the job.

namespace infer_dist::engine {
namespace {

// Asks the reporting rank for the results of its oldest step. That rank cannot block on its GPU and listen
// for a new step at the same time. This message promises that no step will come before the answer, so the
// rank can safely block on its GPU.
constexpr std::string_view results_request = "?";

// The rank that sends results back: the first of the last stage. Without a pipeline that is rank 0 itself.
int reporting_rank(const Executor& executor, const dist::HostGroup& replica) {
  return replica.size() - replica.size() / executor.limits().stages;
}

std::string next_message(const Executor& executor, dist::HostGroup& replica) {
  return executor.limits().stages == 1 ? dist::broadcast_text(replica, "", 0) : replica.take(0);
}

void follow_and_report(Executor& executor, dist::HostGroup& replica) {
  std::deque<int32_t> top_logprobs;  // for each step in flight: how many alternatives to send per row
  for (std::string message; !(message = next_message(executor, replica)).empty();) {
    if (message != results_request) {
      const Step step = deserialize_step(message);
      top_logprobs.push_back(most_top_logprobs(step));
      executor.submit(step);
      if (!executor.is_synchronous()) continue;
    }
    replica.post(serialize(executor.collect(), top_logprobs.front()), 0);
    top_logprobs.pop_front();
  }
  replica.flush();
}

}  // namespace

void ReplicaLink::send_to_followers(const std::string& message) {
  if (replica_.size() == 1) return;
  if (executor_.limits().stages == 1) {
    dist::broadcast_text(replica_, message, 0);
    return;
  }
  // On the CPU backend, a broadcast would block until every stage has finished its earlier steps, so use
  // non-blocking sends. On GPUs the followers are free to receive at once, and the sends must be flushed:
  // this rank may next block on its GPU, which may be waiting for kernels that the followers launch only once
  // they have the whole message.
  for (int rank = 1; rank < replica_.size(); ++rank) replica_.post(message, rank);
  if (!executor_.is_synchronous()) replica_.flush();
}

void ReplicaLink::submit(const Step& step) {
  if (replica_.size() > 1) send_to_followers(serialize(step));
  executor_.submit(step);
}

void ReplicaLink::process_logits(const LogitsProcessing& logits_processing) {
  if (replica_.size() > 1) send_to_followers(serialize(logits_processing));
  executor_.process_logits(logits_processing);
}

std::span<const RowResult> ReplicaLink::collect() {
  if (executor_.limits().stages == 1) return executor_.collect();
  const int reporter = reporting_rank(executor_, replica_);
  if (!executor_.is_synchronous()) replica_.post(std::string(results_request), reporter);
  results_ = deserialize_results(replica_.take(reporter));
  executor_.collect();
  return results_;
}

void ReplicaLink::close() {
  send_to_followers("");
  replica_.flush();
}

void follow_engine(Executor& executor, dist::HostGroup& replica) {
  if (replica.rank() == reporting_rank(executor, replica)) return follow_and_report(executor, replica);
  for (std::string message; !(message = next_message(executor, replica)).empty();) {
    if (executor.steps_in_flight() == executor.limits().steps_in_flight) executor.collect();
    executor.submit(deserialize_step(message));
    if (executor.awaits_logits_processing())
      executor.process_logits(deserialize_logits_processing(next_message(executor, replica)));
  }
  while (executor.steps_in_flight() > 0) executor.collect();
}

}  // namespace infer_dist::engine
