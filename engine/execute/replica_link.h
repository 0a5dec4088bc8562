#pragma once

#include "dist/host_group.h"
#include "engine/execute/executor.h"

namespace infer_dist::engine {

// Runs steps on all ranks of a replica. It lives on the first rank, sends each step to the others (the
// followers), and gets the results back from the last pipeline stage. The replica's ranks are ordered stage
// by stage.
class ReplicaLink {
 public:
  ReplicaLink(Executor& executor, dist::HostGroup& replica) : executor_(executor), replica_(replica) {}

  // These three work as Executor's do, but on the whole replica.
  void submit(const Step& step);
  void process_logits(const LogitsProcessing& logits_processing);
  std::span<const RowResult> collect();

  // Makes `follow_engine` return on the other ranks. No step may be in flight.
  void close();

 private:
  void send_to_followers(const std::string& message);

  Executor& executor_;
  dist::HostGroup& replica_;
  std::vector<RowResult> results_;  // the last stage's latest results
};

// The main loop of every rank but a replica's first: runs the steps that it receives, until the link is
// closed.
void follow_engine(Executor& executor, dist::HostGroup& replica);

}  // namespace infer_dist::engine
