#pragma once

#include "core/ops/candidates.h"
#include "kernels/sample/keyed_random.h"

// The rules of sampling, for both backends. They work on a `Row` (row_cpu.h, row_cuda.cuh), which holds the
// logits of `size()` consecutive tokens. On a GPU many threads run them together, and all get each answer.
//
//   leads()                      whether this thread is the one that writes
//   holds(token), logit(token)
//   likeliest()                  to be called first; see Proposal::likeliest
//   list(count, visit)           calls visit(place, TokenLogit) for the likeliest tokens, in order
//   kth_largest(k)
//   count_from(logit)            how many logits are at least that large
//   drop_below(logit)            for the two calls that follow; none of those above may come after it
//   mass(largest, temperature)   the sum of exp((logit - largest) / temperature)
//   winner(draw)                 the highest noisy score among the tokens that min-p keeps
//   highest(count, function)     the highest Standing that `function` gives for 0 to count - 1

namespace infer_dist {

INFER_DIST_SHARED int32_t at_most(int32_t count, int32_t limit) { return count < limit ? count : limit; }
INFER_DIST_SHARED float just_above(float logit) { return nextafterf(logit, INFINITY); }
INFER_DIST_SHARED float inverse_of(float temperature) { return fminf(1 / temperature, 1e30F); }

INFER_DIST_SHARED bool draws(const StepRow& request) {
  return request.scored_token < 0 && request.sampling.temperature != 0;
}

// A token's noisy score is its scaled logit plus gumbel_noise(key, token).
struct Draw {
  float largest;
  float inverse_temperature;
  float least_scaled;  // that min-p keeps
  uint64_t key;

  INFER_DIST_SHARED float scaled(float logit) const { return (logit - largest) * inverse_temperature; }
};

INFER_DIST_SHARED Draw make_draw(const SamplingParams& sampling, int32_t position, float largest) {
  return {largest, inverse_of(sampling.temperature), logf(sampling.min_p), draw_key(sampling.seed, position)};
}

// Turns logits into the model's own log-probabilities. Those of a row that wants none are never read.
struct LogSoftmax {
  float largest;
  float log_mass = 0;

  INFER_DIST_SHARED TokenLogprob operator()(TokenLogit entry) const {
    return {entry.token, entry.logit - largest - log_mass};
  }
};

// Where a row's answer goes.
struct SampleOutput {
  const StepRow& request;
  Slot* slots;
  RowResult& result;

  INFER_DIST_SHARED void write(TokenLogprob chosen) const {
    result.chosen = chosen;
    if (request.scored_token < 0 && request.slot != no_slot)
      slots[request.slot].token = chosen.token < 0 ? 0 : chosen.token;
  }
};

// Top-p needs no threshold: a winner outside the nucleus rules out itself and all that are no more likely,
// and the draw is repeated with the same noise. That ends with the winner among the nucleus.
template <typename Row>
INFER_DIST_SHARED TokenLogit draw_token(Row& row, const SamplingParams& sampling, const Draw& draw) {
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

// `position` is that of the token whose logits these are.
template <typename Row>
INFER_DIST_SHARED void sample_whole_row(Row& row, int32_t position, const SampleOutput& output) {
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

}  // namespace infer_dist
