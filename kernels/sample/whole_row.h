#pragma once

#include "core/ops/candidates.h"
#include "kernels/sample/keyed_random.h"

// Sampling from a whole row of logits, written once for the CPU and the GPU. The code is a template over a
// `Row` (row_cpu.h, row_cuda.cuh), which holds the logits of size() consecutive tokens. On a GPU many threads
// run it together, and every call returns the same answer to all of them.
//
//   is_leader()                  whether this is the one thread that writes results
//   holds(token), logit(token)
//   likeliest()                  the argmax, with a NaN logit if any is not finite; call it first
//   list(count, visit)           calls visit(place, TokenLogit) for the likeliest tokens, in order
//   kth_largest(k)
//   count_from(logit)            how many logits are at least that large
//   drop_below(logit)            filters `mass` and `winner`; the calls above must not follow it
//   mass(largest, temperature)   the sum of exp((logit - largest) / temperature)
//   winner(draw)                 the token with the highest noisy score, among those that min-p keeps
//   max_key(count, function)     the maximum ArgmaxKey of function(0) to function(count - 1)

namespace infer_dist::kernels {

INFER_DIST_HOST_DEVICE_INLINE int32_t at_most(int32_t count, int32_t limit) {
  return count < limit ? count : limit;
}
INFER_DIST_HOST_DEVICE_INLINE float just_above(float logit) { return nextafterf(logit, INFINITY); }
INFER_DIST_HOST_DEVICE_INLINE float inverse_of(float temperature) { return fminf(1 / temperature, 1e30F); }

// Whether the row is sampled at random, rather than greedily or only scored.
INFER_DIST_HOST_DEVICE_INLINE bool draws(const StepRow& request) {
  return request.scored_token < 0 && request.sampling.temperature != 0;
}

// The parameters of one Gumbel-max draw. A token's noisy score is scaled(logit) + gumbel_noise(key, token).
struct Draw {
  float largest;
  float inverse_temperature;
  float least_scaled;  // the lowest scaled logit that min-p keeps
  uint64_t key;

  INFER_DIST_HOST_DEVICE_INLINE float scaled(float logit) const {
    return (logit - largest) * inverse_temperature;
  }
};

INFER_DIST_HOST_DEVICE_INLINE Draw make_draw(const SamplingParams& sampling, int32_t position,
                                             float largest) {
  return {largest, inverse_of(sampling.temperature), logf(sampling.min_p), draw_key(sampling.seed, position)};
}

// Turns logits into log-probabilities at temperature 1. For a row that wants none, `log_mass` stays 0 and the
// results are never read.
struct LogSoftmax {
  float largest;
  float log_mass = 0;

  INFER_DIST_HOST_DEVICE_INLINE TokenLogprob operator()(TokenLogit entry) const {
    return {entry.token, entry.logit - largest - log_mass};
  }
};

// Where a row's result goes. A sampled token is also written to the sequence's slot, for the next step to
// read.
struct SampleOutput {
  const StepRow& request;
  Slot* slots;
  RowResult& result;

  INFER_DIST_HOST_DEVICE_INLINE void write(TokenLogprob chosen) const {
    result.chosen = chosen;
    if (request.scored_token < 0 && request.slot != no_slot)
      slots[request.slot].token = chosen.token < 0 ? 0 : chosen.token;
  }
};

// Samples with top-k, top-p and min-p. Top-p is done by rejection, without sorting: a winner outside the
// nucleus rules out itself and every token that is no likelier, and the draw is repeated with the same noise.
// The loop ends with the nucleus's own winner.
template <typename Row>
INFER_DIST_HOST_DEVICE_INLINE TokenLogit draw_token(Row& row, const SamplingParams& sampling,
                                                    const Draw& draw) {
  if (sampling.top_k > 0 && sampling.top_k < row.size()) row.drop_below(row.kth_largest(sampling.top_k));
  const bool nucleus = sampling.top_p < 1;
  const float allowed_mass = nucleus ? sampling.top_p * row.mass(draw.largest, sampling.temperature) : 0;
  while (true) {
    const TokenLogit winner = row.winner(draw);
    if (!nucleus || winner.logit == draw.largest) return winner;
    row.drop_below(just_above(winner.logit));
    if (row.mass(draw.largest, sampling.temperature) < allowed_mass) return winner;
  }
}

// Samples or scores one row, and writes its log-probabilities if they are wanted. `position` is that of the
// token whose logits these are.
template <typename Row>
INFER_DIST_HOST_DEVICE_INLINE void sample_whole_row(Row& row, int32_t position, const SampleOutput& output) {
  const StepRow& request = output.request;
  TokenLogit chosen = row.likeliest();
  if (std::isnan(chosen.logit)) {
    if (row.is_leader()) output.write({RowResult::non_finite, 0});
    return;
  }
  LogSoftmax log_softmax{chosen.logit};
  if (request.top_logprobs >= 0) {
    log_softmax.log_mass = logf(row.mass(log_softmax.largest, 1));
    row.list(at_most(at_most(request.top_logprobs, max_top_logprobs), row.size()),
             [&](int32_t place, TokenLogit entry) {
               if (row.is_leader()) output.result.top[place] = log_softmax(entry);
             });
  }
  if (request.scored_token >= 0) chosen = {request.scored_token, row.logit(request.scored_token)};
  if (request.ranked != 0) {
    const int32_t rank = row.count_from(chosen.logit);
    if (row.is_leader()) output.result.rank = rank;
  }
  if (draws(request))
    chosen = draw_token(row, request.sampling, make_draw(request.sampling, position, log_softmax.largest));
  if (row.is_leader()) output.write(log_softmax(chosen));
}

}  // namespace infer_dist::kernels
