#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/ops/sampling.h"
#include "core/program/token_constraint.h"

namespace infer_dist::engine {

using SequenceId = uint64_t;

struct TokenBias {
  int32_t token = 0;
  float bias = 0;
};

using TokenSequences = std::vector<std::vector<int32_t>>;

// One sample to generate. A user's request for `n` samples becomes `n` of these.
struct SequenceRequest {
  std::vector<int32_t> prompt;  // not empty; all ids are below the vocabulary size
  int32_t max_tokens = 0;       // must fit the context with the prompt; 0 only scores the prompt
  SamplingParams sampling;
  std::vector<int32_t> stop_token_ids;  // such a token ends the sequence, and is still reported
  // When set, each token comes with its log-probability and this many of the most likely alternatives.
  std::optional<int32_t> top_logprobs;
  // When set, the prompt's tokens from this index on are scored: reported with their log-probabilities. It
  // must be at least 1, and needs `top_logprobs`.
  std::optional<int32_t> score_from;

  std::vector<TokenBias> logit_bias;
  int32_t min_tokens = 0;                      // stop tokens are banned until the output is this long
  std::shared_ptr<const std::string> grammar;  // given to the ConstraintCompiler; needs a stop token
  // For resuming. When set, the prompt's tokens from this index on are an earlier run's output. They count as
  // output for penalties, `min_tokens` and the grammar, but not for `max_tokens`.
  std::optional<int32_t> output_from;

  std::shared_ptr<const TokenMask> allowed_tokens;  // null allows all
  // Sequences of two or more tokens that the output must not contain, as for `bad_words`. The token that
  // would complete such a sequence is masked.
  std::shared_ptr<const TokenSequences> banned_sequences;
  bool rank_scores = false;  // scored prompt tokens come with their rank

  // Further tokens to score in place of the prompt's last one, which must be scored itself. They follow it in
  // `prompt_scores`. Each takes a logit row but no forward pass, and `max_tokens` must be 0.
  std::vector<int32_t> alternatives;
  // How many leading tokens it shares with the sequence submitted just before. If any, it runs on that
  // sequence's replica, where it finds them in the prefix cache.
  int32_t shared_tokens = 0;
};

enum class FinishReason {
  length,
  stop_token,
  non_finite_logits,  // an error: the model gave NaN or infinity
  no_token_allowed,   // an error: the grammar, the allowed tokens and the bans together leave no token
};

struct ScoredToken {
  int32_t token = 0;
  float logprob = 0;              // 0 unless asked for
  std::vector<TokenLogprob> top;  // the alternatives, most likely first
  int32_t rank = 0;               // 1 for the likeliest token; 0 unless asked for
};

// What one step added to a sequence. Over a sequence's life every scored prompt token and every generated
// token is reported once, in order, and the last update has `finish`.
struct SequenceUpdate {
  SequenceId id = 0;
  std::vector<ScoredToken> prompt_scores;
  std::vector<ScoredToken> tokens;
  std::optional<FinishReason> finish;
  int32_t cached_tokens = 0;  // set in the first update only: prompt tokens from the prefix cache
};

struct GeneratorLimits {
  int32_t vocabulary_size = 0;
  int32_t context_length = 0;  // prompt and output together
  int32_t logit_rows = 1;      // per step; a sequence must have fewer `alternatives`
};

// The engine as the frontend sees it: token prompts go in, and tokens come out a step at a time. Engine
// implements it for one replica, Router for several, and Runtime for a whole job. Only one thread may use it.
class Generator {
 public:
  virtual ~Generator() = default;

  virtual GeneratorLimits limits() const = 0;
  // The data-parallel replicas that the sequences are spread over.
  virtual int32_t replicas() const { return 1; }

  // Back pressure: false while enough is queued to keep the next steps full. `submit` works either way.
  virtual bool wants_more() const = 0;
  // `id` must differ from those of all unfinished sequences.
  virtual void submit(SequenceId id, SequenceRequest request) = 0;
  // No later `poll` reports this sequence. Does nothing if it has already finished.
  virtual void cancel(SequenceId id) = 0;

  // True when no sequence is unfinished.
  virtual bool idle() const = 0;
  // The KV cache pages that sequences hold. A finished sequence holds its pages while it has steps in flight,
  // so keep calling `poll`, even when idle, to bring this to zero.
  virtual int64_t held_pages() const { return 0; }
  // Starts as many steps as may be in flight, waits for the oldest, and returns its updates, if any.
  virtual std::vector<SequenceUpdate> poll() = 0;
};

}  // namespace infer_dist::engine
