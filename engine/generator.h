#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/ops/sampling.h"
#include "core/program/token_constraint.h"

namespace infer_dist {

using SequenceId = uint64_t;

struct TokenBias {
  int32_t token = 0;
  float bias = 0;
};

using TokenSequences = std::vector<std::vector<int32_t>>;

// One sample to generate. A request with `n` samples is `n` of these.
struct SequenceRequest {
  std::vector<int32_t> prompt;  // not empty; ids below the vocabulary size
  int32_t max_tokens = 0;       // with the prompt, at most the context length; 0 only scores
  SamplingParams sampling;
  std::vector<int32_t> stop_token_ids;  // such a token is reported, and ends the sequence
  // When set, tokens come with their log-probability and this many most likely alternatives.
  std::optional<int32_t> top_logprobs;
  // When set (at least 1, and `top_logprobs` too), the prompt's tokens from this index on are scored.
  std::optional<int32_t> score_from;

  std::vector<TokenBias> logit_bias;
  int32_t min_tokens = 0;                      // of the output, before a stop token can be drawn
  std::shared_ptr<const std::string> grammar;  // for the ConstraintCompiler; it needs a stop token
  // When set, the prompt's tokens from this index on are an earlier run's output. They count as such for
  // penalties, `min_tokens` and the grammar, but not for `max_tokens`.
  std::optional<int32_t> output_from;

  std::shared_ptr<const TokenMask> allowed_tokens;  // null allows all
  // Runs of two or more tokens that the output must not contain: the token that would complete one is masked.
  std::shared_ptr<const TokenSequences> banned_sequences;
  bool rank_scores = false;  // scored prompt tokens come with their rank
};

enum class FinishReason {
  length,
  stop_token,
  non_finite_logits,  // an error: the sequence has no usable result
  no_token_allowed,   // likewise: its grammar, allowed tokens and bans together leave no token
};

struct ScoredToken {
  int32_t token = 0;
  float logprob = 0;              // 0 unless asked for
  std::vector<TokenLogprob> top;  // most likely first; at most the vocabulary
  int32_t rank = 0;               // 1 for the likeliest token; 0 unless asked for
};

// What one step added to a sequence. Over a sequence's life every scored prompt token and every generated
// token is reported once, in order, and the last update has `finish`.
struct SequenceUpdate {
  SequenceId id = 0;
  std::vector<ScoredToken> prompt_scores;
  std::vector<ScoredToken> tokens;
  std::optional<FinishReason> finish;
  int32_t cached_tokens = 0;  // in its first update: the prompt's tokens that came from the prefix cache
};

struct GeneratorLimits {
  int32_t vocabulary_size = 0;
  int32_t context_length = 0;  // prompt and output together
};

// Turns token prompts into tokens. It is driven from one thread.
class Generator {
 public:
  virtual ~Generator() = default;

  virtual GeneratorLimits limits() const = 0;
  // The data-parallel replicas that the sequences are spread over.
  virtual int32_t replicas() const { return 1; }

  // False while enough is queued to keep the next steps full. `add` works either way.
  virtual bool wants_more() const = 0;
  // The ids of unfinished sequences must differ.
  virtual void add(SequenceId id, SequenceRequest request) = 0;
  // No later `step` reports this sequence. An id that has finished is ignored.
  virtual void cancel(SequenceId id) = 0;

  // True when no sequence is unfinished.
  virtual bool idle() const = 0;
  // By sequences, which may have ended if steps are in flight. `step` retires those even when it is idle.
  virtual int64_t held_pages() const { return 0; }
  // Starts the steps that there is room for, waits for the oldest, and returns its updates, if any.
  virtual std::vector<SequenceUpdate> step() = 0;
};

}  // namespace infer_dist
