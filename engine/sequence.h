#pragma once

#include <vector>

#include "engine/generator.h"

namespace infer_dist {

// The scheduler's record of a sample. Its counts include the steps that are still in flight.
struct Sequence {
  SequenceId id = 0;
  SequenceRequest request;  // its prompt has moved to `tokens`
  std::vector<int32_t> tokens;
  int32_t prompt_length = 0;
  int32_t awaited = 0;     // tokens being sampled, which the host has not seen
  int32_t cached = 0;      // tokens whose K and V have been computed
  int32_t next_score = 0;  // the index of the next prompt token to score
  bool finished = false;

  // While it runs:
  int32_t slot = -1;
  std::vector<int32_t> pages;  // [pages, cache groups]
  int32_t mapped_pages = 0;    // of those, how many the device's tables have
  int32_t steps_in_flight = 0;

  int32_t length() const { return static_cast<int32_t>(tokens.size()) + awaited; }
  int32_t generated() const { return length() - prompt_length; }

  // How many tokens the cache must hold for the next result. The very last token needs no pass of its own.
  int32_t target() const { return generated() < request.max_tokens ? length() : length() - 1; }
};

}  // namespace infer_dist
