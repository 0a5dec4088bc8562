#pragma once

#include <string>
#include <string_view>

#include "engine/generator.h"
#include "engine/schedule/waiting_queue.h"

// What the dealer and a replica's first rank tell each other.

namespace infer_dist {

struct Order {
  struct Addition {
    SequenceId id = 0;
    SequenceRequest request;
  };

  std::vector<Addition> additions;
  std::vector<SequenceId> cancellations;  // after the additions
  bool stop = false;
};

struct Report {
  std::vector<SequenceUpdate> updates;
  int64_t orders_taken = 0;  // since the report before
  QueueRoom room;
  // How much of the latest order's tokens the queue counted, the rest being in the prefix cache.
  double uncached_share = 1;
  int64_t held_pages = 0;
  bool stopped = false;  // no report follows
};

std::string serialize(const Order& order);
Order deserialize_order(std::string_view bytes);

std::string serialize(const Report& report);
Report deserialize_report(std::string_view bytes);

}  // namespace infer_dist
