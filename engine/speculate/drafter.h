#pragma once

#include <limits>
#include <span>
#include <vector>

#include "engine/generator.h"

namespace infer_dist::engine {

// Asks a Drafter for the next tokens of one sequence.
struct DraftRequest {
  const SequenceRequest& settings;  // the sequence's request; its prompt is empty
  std::span<const int32_t> tokens;  // the prompt and the output so far
  int32_t output_from;              // where the output begins in `tokens`
  int32_t count;                    // the most drafts wanted; at least 1
};

// The proposer of speculative decoding: it guesses how sequences continue. A wrong guess costs time, but
// never changes a result.
class Drafter {
 public:
  virtual ~Drafter() = default;

  // Returns up to `count` tokens for each request.
  virtual std::vector<std::vector<int32_t>> draft(std::span<const DraftRequest> requests) = 0;

  // The total length of the sequences that the drafter can keep cached. Beyond that, a draft model would have
  // to prefill them again in every round.
  virtual int64_t capacity_tokens() const { return std::numeric_limits<int64_t>::max(); }
};

}  // namespace infer_dist::engine
