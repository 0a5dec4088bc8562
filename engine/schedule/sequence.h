#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "engine/cache/prefix_cache.h"
#include "engine/generator.h"
#include "engine/plan/limits.h"
#include "engine/schedule/logits_processor.h"
#include "engine/speculate/draft_policy.h"

namespace infer_dist {

// Why a request would corrupt the device's memory; null if it would not.
const char* request_error(const SequenceRequest& request, const EngineLimits& limits);

// The scheduler's record of a sample. Its counts include the steps that are still in flight.
struct Sequence {
  // Refuses a request that would harm the device.
  Sequence(SequenceId sequence_id, SequenceRequest wanted, const EngineLimits& limits,
           ConstraintCompiler* compiler);

  SequenceId id;
  SequenceRequest request;  // its prompt has moved to `tokens`
  std::vector<int32_t> tokens;
  std::unique_ptr<LogitsProcessor> logits_processor;  // as of those; null if nothing changes its logits
  int32_t prompt_length = 0;
  int32_t awaited = 0;         // tokens being sampled, which the host has not seen
  int32_t awaited_scores = 0;  // and those being scored
  int32_t cached = 0;          // tokens whose K and V have been computed
  int32_t next_score = 0;      // the index of the next prompt token to score
  bool shares_pages;           // it takes from the prefix cache, and adds to it
  bool reported = false;       // it has had an update
  bool finished = false;

  int32_t short_context;  // the most tokens for which LongRoPE uses its short factors

  bool takes_drafts = true;
  AcceptanceRate acceptance;
  int32_t drafted_from = 0;     // its length when the drafter last read it
  std::vector<int32_t> drafts;  // only while a step is planned: guesses at the tokens from `length` on

  // While it waits: the tokens that it counts for in the queue.
  int32_t backlog = 0;

  // While it runs:
  int32_t slot = -1;
  PageTable chain;           // until then, what was last found for it, which it does not hold
  int32_t mapped_pages = 0;  // of those, how many the device's tables have
  int32_t reused = 0;        // tokens that it took from the prefix cache
  int32_t steps_in_flight = 0;
  double token_steps = 0;        // what each token before its last spends of the PrefillPacer
  bool slot_is_current = false;  // it has the length and the last token; not at first, and not after drafts
  bool spoiled = false;  // it will start again, without prefix cache and drafts, once its steps have retired

  // Back to waiting, with what it has reported. Its slot and pages have been given back.
  void rewind();

  // Whether it gets more steps, and their results count.
  bool active() const { return !finished && !spoiled; }

  int32_t length() const { return static_cast<int32_t>(tokens.size()) + awaited; }
  int32_t generated() const { return length() - prompt_length; }

  // How many tokens the cache must hold for the next result. The very last token needs no pass of its own.
  int32_t target() const { return generated() < request.max_tokens ? length() : length() - 1; }

  // LongRoPE's long factors change every key, so a sequence that has grown past the short ones has to be
  // computed again from its start.
  bool outgrew_short_context() const { return !chain.long_context && length() > short_context; }

  int32_t outstanding() const { return target() - cached; }

  // Of the first token that it has yet to compute, also while it waits.
  int64_t next_position(int64_t page_size) const {
    return std::max<int64_t>(cached, chain.published * page_size);
  }

  // Of a waiting sequence, the tokens that may come from the prefix cache: those before its next logit row.
  std::span<const int32_t> reusable_tokens() const {
    if (!shares_pages) return {};
    return std::span(tokens).first((next_score < prompt_length ? next_score : target()) - 1);
  }

  // The computed tokens that the host knows, if others may have them.
  std::span<const int32_t> publishable_tokens() const {
    if (!shares_pages) return {};
    return std::span(tokens).first(std::min<size_t>(cached, tokens.size()));
  }
};

}  // namespace infer_dist
