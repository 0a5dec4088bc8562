#pragma once

#include <cstdint>
#include <string>
#include <unordered_map>

#include "frontend/protocol/request.h"

namespace infer_dist::frontend {

// Limits the host memory of the stop string tables, compiled grammars and token lists of the requests in the
// engine. These can take megabytes per request, and the engine's own admission counts only tokens and
// sequences.
class RequestMemoryBudget {
 public:
  // Half of a replica's grammar cache, so that the grammars in use never fill it.
  static constexpr int64_t default_replica_bytes = 128 << 20;

  RequestMemoryBudget(int64_t replicas, int64_t replica_bytes)
      : replicas_(replicas), limit_(replicas * replica_bytes) {}

  bool has_room() const { return bytes_ < limit_; }

  void add_request(const CompletionRequest& request);
  void remove_request(const CompletionRequest& request);
  void add_sample(const CompletionRequest& request);
  void remove_sample(const CompletionRequest& request);

 private:
  // The bytes that one more sample adds when `others` samples with the same grammar are running.
  int64_t sample_bytes(const CompletionRequest& request, int64_t others) const;

  int64_t replicas_;
  int64_t limit_;
  int64_t bytes_ = 0;
  // The number of running samples that use each grammar. The key is null for samples without one.
  std::unordered_map<const std::string*, int64_t> samples_by_grammar_;
};

}  // namespace infer_dist::frontend
