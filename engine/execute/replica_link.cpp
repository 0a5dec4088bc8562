#include "engine/execute/replica_link.h"

#include <deque>

#include "dist/agreement.h"

// A step travels as its serialised bytes, and logits processing that it lacks as the next message, which is
// never so in a pipeline. No bytes at all end the job.

namespace infer_dist {
namespace {

// In place of a step: the first rank is waiting for the oldest results. A rank cannot wait for its GPU and
// for the next step at once, but no step comes before the answer to this.
constexpr std::string_view call_for_results = "?";

// The first rank of the last stage.
int reporting_rank(const Executor& executor, const HostGroup& replica) {
  return replica.size() - replica.size() / executor.limits().stages;
}

std::string next_message(const Executor& executor, HostGroup& replica) {
  return executor.limits().stages == 1 ? broadcast_text(replica, "", 0) : replica.take(0);
}

void follow_and_report(Executor& executor, HostGroup& replica) {
  std::deque<int32_t> top_logprobs;  // of each step in flight
  for (std::string message; !(message = next_message(executor, replica)).empty();) {
    if (message != call_for_results) {
      const Step step = deserialize_step(message);
      top_logprobs.push_back(most_top_logprobs(step));
      executor.submit(step);
      if (!executor.finishes_at_once()) continue;
    }
    replica.post(serialize(executor.collect(), top_logprobs.front()), 0);
    top_logprobs.pop_front();
  }
  replica.flush();
}

}  // namespace

void ReplicaLink::tell_all(const std::string& message) {
  if (replica_.size() == 1) return;
  if (executor_.limits().stages == 1) {
    broadcast_text(replica_, message, 0);
    return;
  }
  // A broadcast would wait for stages that are still computing earlier steps. Ranks that have a GPU for that
  // take a message at once, and must have all of it before this rank can be held up by its own GPU.
  for (int rank = 1; rank < replica_.size(); ++rank) replica_.post(message, rank);
  if (!executor_.finishes_at_once()) replica_.flush();
}

void ReplicaLink::submit(const Step& step) {
  if (replica_.size() > 1) tell_all(serialize(step));
  executor_.submit(step);
}

void ReplicaLink::process_logits(const LogitsProcessing& logits_processing) {
  if (replica_.size() > 1) tell_all(serialize(logits_processing));
  executor_.process_logits(logits_processing);
}

std::span<const RowResult> ReplicaLink::collect() {
  if (executor_.limits().stages == 1) return executor_.collect();
  const int reporter = reporting_rank(executor_, replica_);
  if (!executor_.finishes_at_once()) replica_.post(std::string(call_for_results), reporter);
  results_ = deserialize_results(replica_.take(reporter));
  executor_.collect();
  return results_;
}

void ReplicaLink::close() {
  tell_all("");
  replica_.flush();
}

void follow_engine(Executor& executor, HostGroup& replica) {
  if (replica.rank() == reporting_rank(executor, replica)) return follow_and_report(executor, replica);
  for (std::string message; !(message = next_message(executor, replica)).empty();) {
    if (executor.steps_in_flight() == executor.limits().steps_in_flight) executor.collect();
    executor.submit(deserialize_step(message));
    if (executor.awaits_logits_processing())
      executor.process_logits(deserialize_logits_processing(next_message(executor, replica)));
  }
  while (executor.steps_in_flight() > 0) executor.collect();
}

}  // namespace infer_dist
