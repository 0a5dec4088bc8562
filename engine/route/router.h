#pragma once

#include <deque>
#include <unordered_map>

#include "dist/activity.h"
#include "dist/host_group.h"
#include "engine/route/replica_messages.h"

namespace infer_dist::engine {

// A rank to exchange messages with, and the group that reaches it.
struct Peer {
  dist::HostGroup* group = nullptr;
  int rank = 0;
};

// The data-parallel router, which makes several replicas look like one Generator. It sends each sequence to
// the least loaded replica that has room in its queue, and passes updates on as they arrive. It never waits
// for one replica in particular, so a slow one does not hold up the others.
class Router final : public Generator {
 public:
  // `replicas` are the replicas' first ranks, and `room` is that of an empty queue. Waits are marked in
  // `activity`, for the watchdog.
  Router(const std::vector<Peer>& replicas, GeneratorLimits limits, QueueRoom room, dist::Activity* activity);

  GeneratorLimits limits() const override { return limits_; }
  int32_t replicas() const override { return static_cast<int32_t>(replicas_.size()); }
  bool wants_more() const override;
  void submit(SequenceId id, SequenceRequest request) override;
  void cancel(SequenceId id) override;
  bool idle() const override { return tickets_.empty(); }
  int64_t held_pages() const override;
  // Sends the pending additions and cancellations to the replicas. Unless idle, it then waits for the next
  // report from any replica.
  std::vector<SequenceUpdate> poll() override;

  // Stops the replicas, and waits for their last reports. Unfinished sequences are dropped.
  void shut_down();

 private:
  struct Replica {
    Peer leader;                           // the replica's first rank
    QueueRoom room;                        // as last reported, less what was routed there since
    std::deque<QueueRoom> unacknowledged;  // the load of each sent message that no report covers yet
    double uncached_share = 1;             // see ReplicaReport
    int64_t unfinished = 0;
    int64_t held_pages = 0;
    bool stopped = false;
    RouterMessage outgoing;   // collects additions and cancellations until they are sent
    QueueRoom outgoing_load;  // the room that those will take
  };
  struct Assignment {
    SequenceId id = 0;
    Replica* replica = nullptr;
  };

  void send_messages();
  bool read_reports(std::vector<SequenceUpdate>& updates);
  void take_report(Replica& replica, ReplicaReport report, std::vector<SequenceUpdate>& updates);
  void forget(SequenceId ticket);
  void wait_until(const std::function<bool()>& done) const;

  std::vector<Replica> replicas_;
  GeneratorLimits limits_;
  int64_t last_chosen_ = 0;  // the replica that got the latest sequence
  dist::Activity* activity_;
  // Replicas know a sequence not by its id but by a ticket that is never reused, because the caller may reuse
  // a cancelled sequence's id while updates for the old sequence are still on their way.
  SequenceId next_ticket_ = 0;
  std::unordered_map<SequenceId, SequenceId> tickets_;      // by id
  std::unordered_map<SequenceId, Assignment> assignments_;  // by ticket
};

// Sleeps briefly between two polls for messages. Spinning would take a CPU away from the rank's own replica.
void pause_between_polls();

}  // namespace infer_dist::engine
