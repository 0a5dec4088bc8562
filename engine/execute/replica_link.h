#pragma once

#include "dist/host_group.h"
#include "engine/execute/executor.h"

namespace infer_dist {

// The first rank's line to the others of its replica, which are ordered stage by stage. It runs each step on
// all of them, and gets the results from the stage that samples.
class ReplicaLink {
 public:
  ReplicaLink(Executor& executor, HostGroup& replica) : executor_(executor), replica_(replica) {}

  // As in Executor.
  void submit(const Step& step);
  void process_logits(const LogitsProcessing& logits_processing);
  std::span<const RowResult> collect();

  // Lets the other ranks return. No step may be in flight.
  void close();

 private:
  void tell_all(const std::string& message);

  Executor& executor_;
  HostGroup& replica_;
  std::vector<RowResult> results_;  // from the last stage
};

// On each other rank: runs the first rank's steps until it closes its link.
void follow_engine(Executor& executor, HostGroup& replica);

}  // namespace infer_dist
