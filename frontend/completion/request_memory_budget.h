#pragma once

#include <cstdint>
#include <string>
#include <unordered_map>

#include "frontend/protocol/request.h"

namespace infer_dist {

// Counts the memory of the stop tables, compiled grammars and token lists of the requests that the engine has
// been given. The engine's own queue counts only tokens and sequences, and these can be megabytes for each.
class RequestMemoryBudget {
 public:
  // Half of a replica's cache of grammars, so that those in use never fill it.
  static constexpr int64_t default_replica_bytes = 128 << 20;

  RequestMemoryBudget(int64_t replicas, int64_t replica_bytes)
      : replicas_(replicas), limit_(replicas * replica_bytes) {}

  bool has_room() const { return bytes_ < limit_; }

  void add_request(const CompletionRequest& request);
  void remove_request(const CompletionRequest& request);
  void add_sample(const CompletionRequest& request);
  void remove_sample(const CompletionRequest& request);

 private:
  // What a sample adds, if `others` are running with the same grammar.
  int64_t sample_bytes(const CompletionRequest& request, int64_t others) const;

  int64_t replicas_;
  int64_t limit_;
  int64_t bytes_ = 0;
  std::unordered_map<const std::string*, int64_t> samples_by_grammar_;  // null for the samples without one
};

}  // namespace infer_dist
