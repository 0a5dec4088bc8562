#pragma once

#include <algorithm>
#include <memory>
#include <span>
#include <vector>

#include "engine/cache/prefix_cache.h"
#include "engine/generator.h"
#include "engine/plan/limits.h"
#include "engine/schedule/logits_processor.h"
#include "engine/schedule/scheduled_chunk.h"
#include "engine/speculate/draft_policy.h"

namespace infer_dist::engine {

// One sample of a request: its tokens, and how far the engine has got with them.
//
// The scheduler plans ahead of the device, so all counts include the steps that are still in flight. They
// change only through the transitions below:
//
//   waiting --start--> running --finish--> finished
//      ^                |    |
//      +-----rewind-----+    +--restart_isolated--> restarting --rewind--> waiting
class Sequence {
 public:
  // Throws if `request_error` finds something wrong. `compiler` is needed only for a grammar.
  Sequence(SequenceId id, SequenceRequest request, const EngineLimits& limits, ConstraintCompiler* compiler);

  SequenceId id() const { return id_; }
  // The request's prompt is empty: it has moved to `tokens`.
  const SequenceRequest& request() const { return request_; }
  // Up to date with `tokens`. Null if the request leaves the logits as they are.
  LogitsProcessor* logits_processor() const { return logits_processor_.get(); }

  // Status.

  bool waiting() const { return status_ == Status::waiting; }
  bool finished() const { return status_ == Status::finished; }
  // Whether the results of its steps still count. If not, they are dropped as the steps retire.
  bool active() const { return status_ == Status::waiting || status_ == Status::running; }
  // Whether a sequence that has started may get more steps. LongRoPE switches to its long factors past a
  // certain length, which changes every key. A sequence that crosses that length has to be prefilled again.
  bool can_continue() const { return active() && (long_context_ || length() <= short_context_); }
  // Set by `restart_isolated`: it takes no drafts, and neither reads nor fills the prefix cache.
  bool isolated() const { return isolated_; }
  bool has_had_results() const { return has_had_results_; }

  // Tokens.

  // The prompt, and the output that has reached the host.
  std::span<const int32_t> tokens() const { return tokens_; }
  int32_t prompt_length() const { return prompt_length_; }
  // Tokens that steps in flight are sampling, and that the host has not seen yet.
  int32_t pending_tokens() const { return pending_tokens_; }
  int32_t length() const { return static_cast<int32_t>(tokens_.size()) + pending_tokens_; }
  int32_t generated() const { return length() - prompt_length_; }
  // The index of the next prompt token to score, or at least the prompt's length if there is none.
  int32_t next_scored() const { return next_scored_; }

  // Progress of the forward pass.

  // Tokens whose K and V are in the cache. For a waiting sequence, this is its prefix cache hit.
  int32_t computed() const { return computed_; }
  // The part of `computed` that came from the prefix cache.
  int32_t prefix_hit() const { return prefix_hit_; }
  // The tokens that must be computed to get the next result. The final token needs no forward pass.
  int32_t compute_target() const { return generated() < request_.max_tokens ? length() : length() - 1; }
  // 1 for a sequence that is decoding, and more during prefill.
  int32_t uncomputed() const { return compute_target() - computed_; }
  // The leading tokens that may come from the prefix cache: those before the first one that needs logits.
  std::span<const int32_t> reusable_tokens() const;
  // The leading tokens whose pages may be published to the prefix cache.
  std::span<const int32_t> publishable_tokens() const {
    return tokens().first(isolated_ || !prefix_caching_ ? 0 : std::min<size_t>(computed_, tokens_.size()));
  }

  // Whether its keys use LongRoPE's long factors.
  bool long_context() const { return long_context_; }
  // How many more tokens it can take before it has to switch to the long factors.
  int32_t tokens_until_long_context() const { return long_context_ ? INT32_MAX : short_context_ - length(); }

  // Valid from `start` until `rewind`.

  int32_t slot() const { return slot_; }
  // Whether the slot on the device holds the sequence's length and last token. It does not before the first
  // step, nor after drafts, since only the host knows how many of them were accepted.
  bool slot_is_current() const { return slot_is_current_; }
  int32_t steps_in_flight() const { return steps_in_flight_; }
  // The PrefillPacer credit that each of the sequence's prefill tokens uses up.
  double pacing_cost() const { return pacing_cost_; }

  // Transitions.

  // Records the latest prefix cache lookup of a waiting sequence.
  void set_prefix_hit(int32_t tokens) { computed_ = prefix_hit_ = tokens; }
  void start(int32_t slot, double pacing_cost);
  // `chunk` has been put into a step.
  void on_scheduled(const ScheduledChunk& chunk);
  // The oldest of its steps has left the device, whether or not the results count.
  void on_retired() { --steps_in_flight_; }
  // The results of `chunk` have arrived and are kept. The caller then adds the new tokens with `append`.
  void on_results(const ScheduledChunk& chunk);
  // Returns false if the logits processor had allowed no token at all.
  bool append(int32_t token);
  // The token appended last equals a draft, so the step has already computed its K and V.
  void accept_draft() { ++computed_; }
  // Drops the results in flight. Once those steps have retired, the sequence starts again, `isolated`.
  void restart_isolated();
  void finish() { status_ = Status::finished; }
  // Forgets all that was computed, and keeps the tokens. Unless finished, the sequence waits again.
  void rewind();

  // Per-sequence state of other classes. Only the class named beside a member writes it.

  PageTable page_table;        // KvCacheManager
  DraftHistory draft_history;  // Speculation

 private:
  enum class Status { waiting, running, restarting, finished };

  SequenceId id_;
  Status status_ = Status::waiting;
  std::vector<int32_t> tokens_;
  int32_t prompt_length_ = 0;
  int32_t pending_tokens_ = 0;
  int32_t next_scored_ = 0;
  int32_t pending_scores_ = 0;  // prompt tokens that steps in flight are scoring
  int32_t computed_ = 0;
  int32_t prefix_hit_ = 0;
  int32_t short_context_;  // the greatest length at which LongRoPE uses its short factors
  int32_t slot_ = -1;
  int32_t steps_in_flight_ = 0;
  double pacing_cost_ = 0;
  bool prefix_caching_;
  bool long_context_ = false;
  bool slot_is_current_ = false;
  bool isolated_ = false;
  bool has_had_results_ = false;
  SequenceRequest request_;
  std::unique_ptr<LogitsProcessor> logits_processor_;
};

}  // namespace infer_dist::engine
