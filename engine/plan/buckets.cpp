#include "engine/plan/buckets.h"

#include <algorithm>
#include <bit>

namespace infer_dist::engine {
namespace {

// Mixed steps with more tokens are not captured: their GEMMs hide the launch overhead, except in tiny models.
constexpr int32_t longest_replayed_mix = 512;
// Each mixed bucket has a variant with only this many logit rows, so that a prefill chunk beside a few
// decodes does not run the LM head for every token.
constexpr int32_t few_logit_rows = 8;

// The padded counts: 1, 2, 4, then multiples of 8. From 64 on they are close enough that padding wastes at
// most an eighth.
std::vector<int32_t> make_ladder(const EngineLimits& limits) {
  std::vector<int32_t> ladder = {limits.max_sequences, limits.max_logit_rows, limits.max_tokens};
  for (uint32_t size = 1; size < static_cast<uint32_t>(limits.max_tokens);) {
    ladder.push_back(static_cast<int32_t>(size));
    size += size < 8 ? size : std::clamp(std::bit_floor(size) / 8, 8U, 256U);
  }
  std::ranges::sort(ladder);
  ladder.erase(std::unique(ladder.begin(), ladder.end()), ladder.end());
  return ladder;
}

bool holds(const Bucket& bucket, const Bucket& step) {
  return bucket.decode_only == step.decode_only && bucket.tokens >= step.tokens &&
         bucket.logit_rows >= step.logit_rows;
}

}  // namespace

BucketSet::BucketSet(const EngineLimits& limits) : ladder_(make_ladder(limits)) {
  for (const int32_t tokens : ladder_) {
    all_.push_back({tokens, std::min(tokens, limits.max_sequences), std::min(tokens, limits.max_logit_rows)});
    if (tokens <= limits.max_sequences) replayed_.push_back({tokens, tokens, tokens, true});
  }
  for (const Bucket& bucket : all_) {
    const bool coarse_rung = bucket.tokens == 16 || bucket.tokens % (bucket.tokens <= 128 ? 32 : 64) == 0;
    if (bucket.tokens > longest_replayed_mix || !(coarse_rung || bucket == largest())) continue;
    if (bucket.logit_rows > few_logit_rows)
      replayed_.push_back({bucket.tokens, bucket.sequences, few_logit_rows});
    replayed_.push_back(bucket);
  }
}

Bucket BucketSet::exact(const Step& step) {
  return {static_cast<int32_t>(step.token_ids.size()), static_cast<int32_t>(step.sequences.size()),
          std::max(static_cast<int32_t>(step.rows.size()), 1),
          step.token_ids.size() == step.sequences.size()};
}

BucketSet::Choice BucketSet::padded(const Step& step) const {
  const Bucket needed = exact(step);
  const auto replay =
      std::ranges::find_if(replayed_, [&](const Bucket& bucket) { return holds(bucket, needed); });
  if (replay != replayed_.end()) return {*replay, static_cast<int>(replay - replayed_.begin())};

  // A token that scores alternatives has several logit rows, but no bucket has more rows than tokens.
  const int32_t tokens = std::max(needed.tokens, needed.logit_rows);
  Bucket bucket = all_.at(std::ranges::lower_bound(ladder_, tokens) - ladder_.begin());
  bucket.logit_rows = *std::ranges::lower_bound(ladder_, needed.logit_rows);
  return {bucket};
}

}  // namespace infer_dist::engine
