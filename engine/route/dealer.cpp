#include "engine/route/dealer.h"

#include <algorithm>
#include <cmath>
#include <thread>
#include <utility>

#include "core/base/error.h"

namespace infer_dist {

void pause_between_polls() { std::this_thread::sleep_for(std::chrono::microseconds(200)); }

Dealer::Dealer(const std::vector<Correspondent>& replicas, GeneratorLimits limits, QueueRoom room,
               Activity* activity)
    : limits_(limits), activity_(activity) {
  for (const Correspondent& leader : replicas) replicas_.push_back({leader, room});
}

bool Dealer::wants_more() const {
  return std::ranges::any_of(replicas_, [](const Replica& replica) { return replica.room.any(); });
}

int64_t Dealer::held_pages() const {
  int64_t pages = 0;
  for (const Replica& replica : replicas_) pages += replica.held_pages;
  return pages;
}

void Dealer::add(SequenceId id, SequenceRequest request) {
  if (!tickets_.emplace(id, next_ticket_).second) throw Error("sequence {} was added twice", id);
  Replica& replica = *std::ranges::min_element(
      replicas_, {}, [](const Replica& other) { return std::pair(!other.room.any(), other.unfinished); });
  const QueueRoom taken{std::llround(replica.uncached_share * static_cast<double>(request.prompt.size())), 1};
  replica.room -= taken;
  replica.next_takes += taken;
  ++replica.unfinished;
  replica.next.additions.push_back({next_ticket_, std::move(request)});
  dealt_[next_ticket_++] = {id, &replica};
}

void Dealer::cancel(SequenceId id) {
  const auto found = tickets_.find(id);
  if (found == tickets_.end()) return;
  dealt_.at(found->second).replica->next.cancellations.push_back(found->second);
  forget(found->second);
  if (idle()) send_orders();  // no step may follow for a long time
}

void Dealer::forget(SequenceId ticket) {
  const Dealt dealt = dealt_.extract(ticket).mapped();
  --dealt.replica->unfinished;
  tickets_.erase(dealt.id);
}

void Dealer::send_orders() {
  for (Replica& replica : replicas_) {
    if (replica.next.additions.empty() && replica.next.cancellations.empty() && !replica.next.stop) continue;
    replica.leader.group->post(serialize(std::exchange(replica.next, {})), replica.leader.rank);
    replica.on_way.push_back(std::exchange(replica.next_takes, {}));
  }
}

void Dealer::take_report(Replica& replica, Report report, std::vector<SequenceUpdate>& updates) {
  replica.on_way.erase(replica.on_way.begin(), replica.on_way.begin() + report.orders_taken);
  replica.room = report.room;
  for (const QueueRoom& taken : replica.on_way) replica.room -= taken;
  replica.uncached_share = report.uncached_share;
  replica.held_pages = report.held_pages;
  replica.stopped = report.stopped;
  for (SequenceUpdate& update : report.updates) {
    const SequenceId ticket = update.id;
    const auto found = dealt_.find(ticket);
    if (found == dealt_.end()) continue;
    update.id = found->second.id;
    if (update.finish) forget(ticket);
    updates.push_back(std::move(update));
  }
}

// One from each replica at most, so that a sequence has one update in a step.
bool Dealer::read_reports(std::vector<SequenceUpdate>& updates) {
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

void Dealer::wait_until(const std::function<bool()>& done) const {
  const Doing waiting(activity_, Task::peers);
  while (!done()) pause_between_polls();
}

std::vector<SequenceUpdate> Dealer::step() {
  send_orders();
  std::vector<SequenceUpdate> updates;
  wait_until([&] { return read_reports(updates) || idle(); });
  return updates;
}

void Dealer::shut_down() {
  for (Replica& replica : replicas_) replica.next = {.stop = true};
  send_orders();
  while (!std::ranges::all_of(replicas_, &Replica::stopped)) {
    std::vector<SequenceUpdate> dropped;
    wait_until([&] { return read_reports(dropped); });
  }
}

}  // namespace infer_dist
