#pragma once

#include <string>
#include <string_view>

#include "engine/generator.h"
#include "engine/schedule/waiting_queue.h"

// The messages between the Router and each replica's first rank.

namespace infer_dist::engine {

// From the router to a replica.
struct RouterMessage {
  struct Addition {
    SequenceId id = 0;
    SequenceRequest request;
  };

  std::vector<Addition> additions;
  std::vector<SequenceId> cancellations;  // applied after the additions
  bool stop = false;
};

// From a replica to the router, after each step.
struct ReplicaReport {
  std::vector<SequenceUpdate> updates;
  int64_t messages_taken = 0;  // router messages applied since the previous report
  QueueRoom room;
  // The fraction of the latest added prompts' tokens that missed the prefix cache. The router cannot see the
  // cache, so it uses this to estimate how much room a new prompt will take.
  double uncached_share = 1;
  int64_t held_pages = 0;
  bool stopped = false;  // this is the last report
  // Set if the replica that runs beside the router has failed: the cause, for the router to throw. On any
  // other rank, a replica that fails ends the job itself.
  std::string failure;
};

std::string serialize(const RouterMessage& message);
RouterMessage deserialize_router_message(std::string_view bytes);

std::string serialize(const ReplicaReport& report);
ReplicaReport deserialize_report(std::string_view bytes);

}  // namespace infer_dist::engine
