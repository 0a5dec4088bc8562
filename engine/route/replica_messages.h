#pragma once

#include <string>
#include <string_view>

#include "engine/generator.h"
#include "engine/schedule/waiting_queue.h"

// What the router and a replica's first rank tell each other.

namespace infer_dist {

struct RouterMessage {
  struct Addition {
    SequenceId id = 0;
    SequenceRequest request;
  };

  std::vector<Addition> additions;
  std::vector<SequenceId> cancellations;  // after the additions
  bool stop = false;
};

struct ReplicaReport {
  std::vector<SequenceUpdate> updates;
  int64_t messages_taken = 0;  // since the report before
  QueueRoom room;
  // How much of the latest message's tokens the queue counted, the rest being in the prefix cache.
  double uncached_share = 1;
  int64_t held_pages = 0;
  bool stopped = false;  // no report follows
};

std::string serialize(const RouterMessage& message);
RouterMessage deserialize_router_message(std::string_view bytes);

std::string serialize(const ReplicaReport& report);
ReplicaReport deserialize_report(std::string_view bytes);

}  // namespace infer_dist
