#include "engine/route/router.h"

#include <algorithm>
#include <cmath>
#include <thread>
#include <utility>

#include "core/base/error.h"

namespace infer_dist::engine {

void pause_between_polls() { std::this_thread::sleep_for(std::chrono::microseconds(200)); }

Router::Router(const std::vector<Peer>& replicas, GeneratorLimits limits, QueueRoom room,
               dist::Activity* activity)
    : limits_(limits), activity_(activity) {
  for (const Peer& leader : replicas) replicas_.push_back({leader, room});
}

bool Router::wants_more() const {
  return std::ranges::any_of(replicas_, [](const Replica& replica) { return replica.room.any(); });
}

int64_t Router::held_pages() const {
  int64_t pages = 0;
  for (const Replica& replica : replicas_) pages += replica.held_pages;
  return pages;
}

void Router::submit(SequenceId id, SequenceRequest request) {
  if (!tickets_.emplace(id, next_ticket_).second) throw Error("sequence {} was added twice", id);
  if (request.shared_tokens == 0) {
    const auto load_of = [](const Replica& other) { return std::pair(!other.room.any(), other.unfinished); };
    last_chosen_ = std::ranges::min_element(replicas_, {}, load_of) - replicas_.begin();
  }
  Replica& replica = replicas_[last_chosen_];
  const auto own_tokens = static_cast<double>(std::ssize(request.prompt) - request.shared_tokens);
  const QueueRoom load{std::llround(replica.uncached_share * own_tokens), 1};
  replica.room -= load;
  replica.outgoing_load += load;
  ++replica.unfinished;
  replica.outgoing.additions.push_back({next_ticket_, std::move(request)});
  assignments_[next_ticket_++] = {id, &replica};
}

void Router::cancel(SequenceId id) {
  const auto found = tickets_.find(id);
  if (found == tickets_.end()) return;
  assignments_.at(found->second).replica->outgoing.cancellations.push_back(found->second);
  forget(found->second);
  if (idle()) send_messages();  // the next call of `poll` may be far off
}

void Router::forget(SequenceId ticket) {
  const Assignment assignment = assignments_.extract(ticket).mapped();
  --assignment.replica->unfinished;
  tickets_.erase(assignment.id);
}

void Router::send_messages() {
  for (Replica& replica : replicas_) {
    if (replica.outgoing.additions.empty() && replica.outgoing.cancellations.empty() &&
        !replica.outgoing.stop)
      continue;
    replica.leader.group->post(serialize(std::exchange(replica.outgoing, {})), replica.leader.rank);
    replica.unacknowledged.push_back(std::exchange(replica.outgoing_load, {}));
  }
}

void Router::take_report(Replica& replica, ReplicaReport report, std::vector<SequenceUpdate>& updates) {
  if (!report.failure.empty()) throw Error("{}", report.failure);
  replica.unacknowledged.erase(replica.unacknowledged.begin(),
                               replica.unacknowledged.begin() + report.messages_taken);
  replica.room = report.room;
  for (const QueueRoom& load : replica.unacknowledged) replica.room -= load;
  replica.uncached_share = report.uncached_share;
  replica.held_pages = report.held_pages;
  replica.stopped = report.stopped;
  for (SequenceUpdate& update : report.updates) {
    const SequenceId ticket = update.id;
    const auto found = assignments_.find(ticket);
    if (found == assignments_.end()) continue;  // it was cancelled
    update.id = found->second.id;
    if (update.finish) forget(ticket);
    updates.push_back(std::move(update));
  }
}

// Reads at most one report from each replica, so that a sequence has at most one update per step. Returns
// whether any report was read.
bool Router::read_reports(std::vector<SequenceUpdate>& updates) {
  bool any = false;
  for (Replica& replica : replicas_) {
    if (replica.stopped) continue;
    if (const std::optional<std::string> bytes = replica.leader.group->poll(replica.leader.rank)) {
      take_report(replica, deserialize_report(*bytes), updates);
      any = true;
    }
  }
  return any;
}

void Router::wait_until(const std::function<bool()>& done) const {
  const dist::ActivityScope waiting(activity_, dist::ActivityKind::peers);
  while (!done()) pause_between_polls();
}

std::vector<SequenceUpdate> Router::poll() {
  send_messages();
  std::vector<SequenceUpdate> updates;
  wait_until([&] { return read_reports(updates) || idle(); });
  return updates;
}

void Router::shut_down() {
  for (Replica& replica : replicas_) replica.outgoing = {.stop = true};
  send_messages();
  while (!std::ranges::all_of(replicas_, &Replica::stopped)) {
    std::vector<SequenceUpdate> dropped;
    wait_until([&] { return read_reports(dropped); });
  }
}

}  // namespace infer_dist::engine
