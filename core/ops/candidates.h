#pragma once

#include <cstdint>

#include "core/base/host_device.h"
#include "core/ops/step_data.h"

// Sampling with a sharded vocabulary. Instead of all-gathering a row's logits, the ranks exchange the small
// records below, in up to three all-gathers (see Exchange).
//
// Sampling takes the argmax of logit plus Gumbel noise (the Gumbel-max trick), and top-k, top-p and min-p all
// keep the logits above some threshold. If the winner passes the threshold, so does every likelier token, and
// the winner has beaten them all. So whatever the threshold, the winner is a *contender*: a token whose noisy
// score beats that of every likelier token. With the tokens sorted by descending logit, the contenders are
// the running maxima of the scores, so among V tokens there are at most ln(V) + 1 on average.

namespace infer_dist {

// The capacity of a list of contenders. With a vocabulary of a million tokens, the chance that a row
// overflows it is below 1e-20.
constexpr int most_contenders = 64;
constexpr int most_listed_tokens = 64;
static_assert(max_top_logprobs <= most_listed_tokens);

struct TokenLogit {
  int32_t token;  // negative for an empty entry
  float logit;
};

// What a rank sends in the first exchange. Entries past a list's count are undefined.
struct Proposal {
  TokenLogit likeliest;  // its logit is NaN if any logit is not finite
  float mass;            // the sum of exp(logit - likeliest.logit), if log-probabilities are wanted
  float scored_logit;    // the logit of StepRow::scored_token if this shard has it, and else zero
  int32_t listed_count;
  int32_t contender_count;
  TokenLogit listed[most_listed_tokens];   // the likeliest tokens, for top-k and top_logprobs
  TokenLogit contenders[most_contenders];  // the contenders within this shard, by ascending logit
};

// What a rank sends in the second exchange, for top-p. A mass is a sum of exp((logit - the row's largest
// logit) / temperature) over tokens of this shard.
struct Tally {
  float mass;  // the mass of the tokens that top-k keeps
  int32_t contender_count;
  TokenLogprob contenders[most_contenders];  // the contenders of the whole row, by ascending logit
  float mass_above[most_contenders];         // for each contender, the mass of the likelier tokens
};

// The three all-gathers, in order. Every step runs the first, and runs a later one only if some row needs it.
// The last gathers whole rows of logits.
enum class Exchange { proposals, tallies, logits };

// The exchange after which a row's result is known.
INFER_DIST_HOST_DEVICE_INLINE Exchange settling_exchange(const StepRow& row) {
  if (row.ranked != 0) return Exchange::logits;
  if (row.scored_token >= 0 || row.sampling.temperature == 0) return Exchange::proposals;
  if (row.sampling.top_k > most_listed_tokens) return Exchange::logits;
  return row.sampling.top_p < 1 ? Exchange::tallies : Exchange::proposals;
}

}  // namespace infer_dist
