#pragma once

#include <limits>
#include <span>
#include <vector>

#include "engine/generator.h"

namespace infer_dist {

struct DraftRequest {
  const SequenceRequest& request;   // without its prompt
  std::span<const int32_t> tokens;  // the prompt and the output so far
  int32_t output_from;              // as in SequenceRequest
  int32_t count;                    // at least 1
};

// Guesses how sequences go on. A wrong guess costs time, and changes no result.
class Drafter {
 public:
  virtual ~Drafter() = default;

  // For each asked, up to its count of tokens.
  virtual std::vector<std::vector<int32_t>> draft(std::span<const DraftRequest> requests) = 0;

  // How many tokens of all sequences together it can follow without having to read them again.
  virtual int64_t capacity_tokens() const { return std::numeric_limits<int64_t>::max(); }
};

}  // namespace infer_dist
