#pragma once

#include <deque>
#include <unordered_map>

#include "dist/activity.h"
#include "dist/host_group.h"
#include "engine/route/replica_messages.h"

namespace infer_dist {

// The way to the other end of a conversation.
struct Peer {
  HostGroup* group = nullptr;
  int rank = 0;
};

// Deals sequences to replicas as their queues have room, and passes their updates on as they come. It never
// waits for one replica in particular.
class Router final : public Generator {
 public:
  // `room` is that of an empty queue. While the router waits for the replicas, it says so in `activity`.
  Router(const std::vector<Peer>& replicas, GeneratorLimits limits, QueueRoom room, Activity* activity);

  GeneratorLimits limits() const override { return limits_; }
  int32_t replicas() const override { return static_cast<int32_t>(replicas_.size()); }
  bool wants_more() const override;
  void add(SequenceId id, SequenceRequest request) override;
  void cancel(SequenceId id) override;
  bool idle() const override { return tickets_.empty(); }
  int64_t held_pages() const override;
  // Unless idle, waits for the next report of any replica.
  std::vector<SequenceUpdate> step() override;

  // Stops the replicas, and waits for their last reports. Unfinished sequences are dropped.
  void shut_down();

 private:
  struct Replica {
    Peer leader;
    QueueRoom room;                        // as last reported, less what was dealt since
    std::deque<QueueRoom> unacknowledged;  // what each message takes that it has not reported on
    double uncached_share = 1;
    int64_t unfinished = 0;
    int64_t held_pages = 0;
    bool stopped = false;
    RouterMessage outgoing;
    QueueRoom outgoing_load;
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
  Activity* activity_;
  // Replicas know a sequence by a ticket that is never reused, since a cancelled one's updates may still be
  // on their way when its id is.
  SequenceId next_ticket_ = 0;
  std::unordered_map<SequenceId, SequenceId> tickets_;      // by id
  std::unordered_map<SequenceId, Assignment> assignments_;  // by ticket
};

// Between two looks for messages. A rank that spun instead would take a CPU from its own replica.
void pause_between_polls();

}  // namespace infer_dist
