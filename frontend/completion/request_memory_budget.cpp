#include "frontend/completion/request_memory_budget.h"

#include "frontend/completion/request_bytes.h"

namespace infer_dist::frontend {

void RequestMemoryBudget::add_request(const CompletionRequest& request) {
  bytes_ += running_request_bytes(request);
}

void RequestMemoryBudget::remove_request(const CompletionRequest& request) {
  bytes_ -= running_request_bytes(request);
}

void RequestMemoryBudget::add_sample(const CompletionRequest& request) {
  bytes_ += sample_bytes(request, samples_by_grammar_[request.grammar.get()]++);
}

void RequestMemoryBudget::remove_sample(const CompletionRequest& request) {
  const int64_t others = --samples_by_grammar_.at(request.grammar.get());
  bytes_ -= sample_bytes(request, others);
  if (others == 0) samples_by_grammar_.erase(request.grammar.get());
}

int64_t RequestMemoryBudget::sample_bytes(const CompletionRequest& request, int64_t others) const {
  const int64_t bytes = running_sample_bytes(request, replicas_ > 1);
  // Each replica compiles a grammar once. We do not know where samples are routed, so the first `replicas_`
  // of them are each charged for it.
  if (!request.grammar || others >= replicas_) return bytes;
  // The grammar's text is held twice: by the request, and as the key in the replica's cache.
  return bytes + request.compiled_grammar_bytes + 2 * std::ssize(*request.grammar);
}

}  // namespace infer_dist::frontend
