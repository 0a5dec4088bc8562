#pragma once

#include "core/program/args.h"
#include "kernels/sample/argmax_key.h"
#include "kernels/sample/whole_row.h"

// Sampling under tensor parallelism, where each rank holds a shard of the vocabulary. Ranks exchange a few
// candidates instead of their logits; candidates.h in core defines the records and the term "contender". The
// stages are propose_tokens, an all-gather, and choose_token. Top-p adds another all-gather and
// choose_in_nucleus. Every rank computes with the same numbers in the same order, so all pick the same token.

namespace infer_dist::kernels {

// A view of one row's record from every rank, in an all-gather's [ranks, rows] result.
template <typename Record>
struct PerRank {
  const Record* first;
  int32_t ranks;
  int32_t pitch;  // rows per rank

  INFER_DIST_HOST_DEVICE_INLINE const Record& operator[](int32_t rank) const {
    return first[int64_t{rank} * pitch];
  }
  INFER_DIST_HOST_DEVICE_INLINE PerRank row(int64_t index) const { return {first + index, ranks, pitch}; }
};

// The first row's records in an all-gather's output, where each rank has `rows` rows.
template <typename Record>
PerRank<Record> per_rank(const MatrixView& gathered, int64_t rows) {
  return {gathered.as<Record>(), static_cast<int32_t>(gathered.rows / rows), static_cast<int32_t>(rows)};
}

// Calls visit(place, contender) for each contender in rising order of logits, and returns their number.
// winner(least) must draw among the logits of at least `least`. If the list would overflow, the likeliest
// token takes its last place.
template <typename Winner, typename Visit>
INFER_DIST_HOST_DEVICE_INLINE int32_t visit_contenders(float least, float largest, const Winner& winner,
                                                       const Visit& visit) {
  int32_t count = 0;
  while (least <= largest && count < most_contenders) {
    const TokenLogit contender = winner(count + 1 == most_contenders ? largest : least);
    least = just_above(contender.logit);
    visit(count++, contender);
  }
  return count;
}

// Fills in this shard's proposal for one row.
template <typename Row>
INFER_DIST_HOST_DEVICE_INLINE void propose_tokens(Row& shard, const StepRow& request, int32_t position,
                                                  Proposal& proposal) {
  if (settling_exchange(request) == Exchange::logits) return;
  const TokenLogit likeliest = shard.likeliest();
  if (shard.is_leader()) {
    proposal.likeliest = likeliest;
    proposal.mass = 0;
    proposal.scored_logit = shard.holds(request.scored_token) ? shard.logit(request.scored_token) : 0;
    proposal.listed_count = 0;
    proposal.contender_count = 0;
  }
  if (shard.size() == 0 || std::isnan(likeliest.logit)) return;
  if (request.top_logprobs >= 0) {
    const float mass = shard.mass(likeliest.logit, 1);
    if (shard.is_leader()) proposal.mass = mass;
  }

  // Top-k and min-p can be applied to the shard alone: whatever they drop there, they also drop from the
  // whole row.
  const SamplingParams& sampling = request.sampling;
  const int32_t top_k = draws(request) ? sampling.top_k : 0;
  const int32_t reported = at_most(request.top_logprobs, max_top_logprobs);
  const int32_t listed = at_most(top_k > reported ? top_k : reported, shard.size());
  float least = -INFINITY;
  shard.list(listed, [&](int32_t place, TokenLogit entry) {
    if (shard.is_leader()) proposal.listed[place] = entry;
    if (place + 1 == top_k) least = entry.logit;
  });
  if (shard.is_leader()) proposal.listed_count = listed;
  if (!draws(request)) return;

  const Draw draw = make_draw(sampling, position, likeliest.logit);
  const auto winner = [&](float from) {
    shard.drop_below(from);
    return shard.winner(draw);
  };
  const auto enter = [&](int32_t place, TokenLogit contender) {
    if (shard.is_leader()) proposal.contenders[place] = contender;
  };
  int32_t contenders = 1;
  if (top_k > 0 || sampling.top_p < 1 || sampling.min_p > 0) {
    contenders = visit_contenders(least, likeliest.logit, winner, enter);
  } else {
    enter(0, shard.winner(draw));
  }
  if (shard.is_leader()) proposal.contender_count = contenders;
}

// Answers queries about the whole row from all ranks' proposals. `shard` is used only for its parallel
// reduction.
template <typename Row>
struct ProposedRow {
  Row& shard;
  PerRank<Proposal> proposals;

  INFER_DIST_HOST_DEVICE_INLINE TokenLogit likeliest() const {
    const ArgmaxKey best = shard.max_key(
        proposals.ranks, [&](int32_t rank) { return argmax_key(proposals[rank].likeliest.logit, rank); });
    return proposals[id_of(best)].likeliest;
  }

  INFER_DIST_HOST_DEVICE_INLINE float mass(float largest) const {
    float sum = 0;
    for (int32_t rank = 0; rank < proposals.ranks; ++rank)
      sum += proposals[rank].mass * expf(proposals[rank].likeliest.logit - largest);
    return sum;
  }

  INFER_DIST_HOST_DEVICE_INLINE float scored_logit() const {
    float sum = 0;
    for (int32_t rank = 0; rank < proposals.ranks; ++rank) sum += proposals[rank].scored_logit;
    return sum;
  }

  // Visits the `count` likeliest tokens in order, or all of them if the vocabulary is smaller.
  template <typename Visit>
  INFER_DIST_HOST_DEVICE_INLINE void list(int32_t count, const Visit& visit) const {
    ArgmaxKey last = ~ArgmaxKey{0};
    for (int32_t place = 0; place < count; ++place) {
      last = shard.max_key(proposals.ranks * most_listed_tokens, [&](int32_t index) -> ArgmaxKey {
        const Proposal& proposal = proposals[index / most_listed_tokens];
        if (index % most_listed_tokens >= proposal.listed_count) return 0;
        const TokenLogit entry = proposal.listed[index % most_listed_tokens];
        const ArgmaxKey own = argmax_key(entry.logit, entry.token);
        return own < last ? own : 0;
      });
      if (last == 0) return;
      visit(place, TokenLogit{id_of(last), value_of(last)});
    }
  }

  INFER_DIST_HOST_DEVICE_INLINE TokenLogit winner(const Draw& draw, float least) const {
    const auto entry_at = [&](int32_t index) {
      return proposals[index / most_contenders].contenders[index % most_contenders];
    };
    const ArgmaxKey best = shard.max_key(proposals.ranks * most_contenders, [&](int32_t index) -> ArgmaxKey {
      if (index % most_contenders >= proposals[index / most_contenders].contender_count) return 0;
      const TokenLogit entry = entry_at(index);
      const float scaled = draw.scaled(entry.logit);
      if (entry.logit < least || scaled < draw.least_scaled) return 0;
      return argmax_key(scaled + gumbel_noise(draw.key, entry.token), index);
    });
    return best != 0 ? entry_at(id_of(best)) : likeliest();
  }
};

// Writes the row's result, unless the row needs top-p. For top-p it fills in `tally` instead, with this
// shard's probability mass above each of the row's contenders.
template <typename Row>
INFER_DIST_HOST_DEVICE_INLINE void choose_token(Row& shard, PerRank<Proposal> proposals, int32_t position,
                                                const SampleOutput& output, Tally& tally) {
  const StepRow& request = output.request;
  const SamplingParams& sampling = request.sampling;
  if (shard.is_leader()) tally.contender_count = 0;
  if (settling_exchange(request) == Exchange::logits) return;
  const ProposedRow<Row> row{shard, proposals};
  TokenLogit chosen = row.likeliest();
  if (std::isnan(chosen.logit)) {
    if (shard.is_leader()) output.write({RowResult::non_finite, 0});
    return;
  }
  const float largest = chosen.logit;
  const LogSoftmax log_softmax{largest, request.top_logprobs >= 0 ? logf(row.mass(largest)) : 0};

  const int32_t top_k = draws(request) ? sampling.top_k : 0;
  const int32_t reported = at_most(request.top_logprobs, max_top_logprobs);
  float least = -INFINITY;
  row.list(top_k > reported ? top_k : reported, [&](int32_t place, TokenLogit entry) {
    if (shard.is_leader() && place < reported) output.result.top[place] = log_softmax(entry);
    if (place + 1 == top_k) least = entry.logit;
  });

  const Draw draw = make_draw(sampling, position, largest);
  if (settling_exchange(request) == Exchange::proposals) {
    if (request.scored_token >= 0) chosen = {request.scored_token, row.scored_logit()};
    if (draws(request)) chosen = row.winner(draw, least);
    if (shard.is_leader()) output.write(log_softmax(chosen));
    return;
  }

  shard.drop_below(least);
  const float mass = shard.mass(largest, sampling.temperature);
  const int32_t contenders = visit_contenders(
      least, largest, [&](float from) { return row.winner(draw, from); },
      [&](int32_t place, TokenLogit contender) {
        shard.drop_below(just_above(contender.logit));
        const float mass_above = shard.mass(largest, sampling.temperature);
        if (!shard.is_leader()) return;
        tally.contenders[place] = log_softmax(contender);
        tally.mass_above[place] = mass_above;
      });
  if (!shard.is_leader()) return;
  tally.mass = mass;
  tally.contender_count = contenders;
}

// Finishes top-p: the first contender that lies inside the nucleus wins, as in draw_token. One thread calls
// it.
INFER_DIST_HOST_DEVICE_INLINE void choose_in_nucleus(PerRank<Tally> tallies, const SampleOutput& output) {
  const int32_t contenders = at_most(tallies[0].contender_count, most_contenders);
  if (contenders <= 0) return;
  float mass = 0;
  for (int32_t rank = 0; rank < tallies.ranks; ++rank) mass += tallies[rank].mass;
  int32_t place = 0;
  for (; place + 1 < contenders; ++place) {
    float above = 0;
    for (int32_t rank = 0; rank < tallies.ranks; ++rank) above += tallies[rank].mass_above[place];
    if (above < output.request.sampling.top_p * mass) break;
  }
  output.write(tallies[0].contenders[place]);
}

}  // namespace infer_dist::kernels
