#pragma once

#include <cstdint>

namespace infer_dist {

constexpr int max_top_logprobs = 20;

// Penalties come first (core/ops/logits_processing.h). Filters apply in transformers' order: temperature,
// top-k, top-p, min-p. Tokens that tie with the last one kept are kept too.
struct SamplingParams {
  float temperature = 1;         // 0 is greedy: the lowest id among the largest logits
  float top_p = 1;               // in (0, 1]
  float min_p = 0;               // in [0, 1]
  int32_t top_k = 0;             // 0 keeps all
  uint64_t seed = 0;             // a token's noise depends only on the seed, the position and the token id
  float repetition_penalty = 1;  // above 0; applies to tokens in the prompt or the output
  float presence_penalty = 0;    // applies once to each token in the output
  float frequency_penalty = 0;   // applies for each occurrence in the output
};

// The model's own log-probability, before temperature and filters.
struct TokenLogprob {
  int32_t token = 0;
  float logprob = 0;
};

}  // namespace infer_dist
