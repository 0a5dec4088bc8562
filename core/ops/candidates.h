#pragma once

#include <cstdint>

#include "core/base/host_device.h"
#include "core/ops/step_data.h"

// Sampling with a sharded vocabulary: what the ranks tell each other about a row, instead of gathering its
// logits.
//
// A draw is the argmax of logit plus Gumbel noise, and every filter keeps the logits above some bound. So
// whatever the bound, the winner is a *contender*: a token whose noisy score beats that of every likelier
// token. Contenders are the records of a random sequence, so V tokens have at most ln(V) + 1 of them on
// average.

namespace infer_dist {

// The chance that a row of a million tokens has more contenders is below 1e-20.
constexpr int most_contenders = 64;
constexpr int most_listed_tokens = 64;
static_assert(max_top_logprobs <= most_listed_tokens);

struct TokenLogit {
  int32_t token;  // negative where there is none
  float logit;
};

// What a rank sends in the first exchange. Entries past a list's count are undefined.
struct Proposal {
  TokenLogit likeliest;  // its logit is NaN if any logit is not finite
  float mass;            // the sum of exp(logit - the likeliest's), if log-probabilities are wanted
  float scored_logit;    // of the scored token, if the shard has it, and else zero
  int32_t listed_count;
  int32_t contender_count;
  TokenLogit listed[most_listed_tokens];   // the likeliest tokens, for top-k and top_logprobs
  TokenLogit contenders[most_contenders];  // of the shard alone, in rising order of logits
};

// What a rank sends in the second exchange, for top-p. Masses are sums of exp((logit - the row's largest) /
// temperature).
struct Tally {
  float mass;  // of the tokens that top-k keeps
  int32_t contender_count;
  TokenLogprob contenders[most_contenders];  // of the whole row, in rising order of logits
  float mass_above[most_contenders];         // of the tokens that are likelier than each of them
};

// Every step makes the first exchange. It makes a later one only if some row needs it. The last gathers whole
// rows.
enum class Exchange { proposals, tallies, logits };

// The exchange after which a row's result is known.
INFER_DIST_SHARED Exchange settling_exchange(const StepRow& row) {
  if (row.ranked != 0) return Exchange::logits;
  if (row.scored_token >= 0 || row.sampling.temperature == 0) return Exchange::proposals;
  if (row.sampling.top_k > most_listed_tokens) return Exchange::logits;
  return row.sampling.top_p < 1 ? Exchange::tallies : Exchange::proposals;
}

}  // namespace infer_dist
