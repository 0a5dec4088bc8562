#pragma once

#include "kernels/sample/whole_row.h"

// The arithmetic of logits processing (`process_logits` and `rescore`), shared by the CPU and CUDA kernels.
// Processed logits stay finite, so that a non-finite one still tells the sampler that the model overflowed.

namespace infer_dist::kernels {

// Edited logits are clamped to the first bound, and masked ones are set to the second. They are so far apart
// that a masked token never wins, at any temperature.
constexpr float edited_logit_bound = 1e20F;
constexpr float masked_logit = -1e30F;

INFER_DIST_HOST_DEVICE_INLINE bool mask_allows(const uint32_t* mask, int32_t token) {
  return (mask[token / 32] >> (token % 32) & 1) != 0;
}

// Applies the logit bias, then the repetition penalty as transformers does, then the presence and frequency
// penalties.
INFER_DIST_HOST_DEVICE_INLINE float edit_logit(float logit, const LogitEdit& edit,
                                               const SamplingParams& sampling) {
  if (!(fabsf(logit) < INFINITY)) return logit;
  logit += edit.bias;
  if (edit.count != LogitEdit::unseen)
    logit = logit > 0 ? logit / sampling.repetition_penalty : logit * sampling.repetition_penalty;
  if (edit.count > 0)
    logit -= sampling.presence_penalty + sampling.frequency_penalty * static_cast<float>(edit.count);
  return fminf(fmaxf(logit, -edited_logit_bound), edited_logit_bound);
}

// Recomputes the sampled token's log-probabilities from `row`, which holds the model's unprocessed logits.
template <typename Row>
INFER_DIST_HOST_DEVICE_INLINE void rescore_row(Row& row, StepRow request, RowResult& result) {
  request.scored_token = result.chosen.token;
  if (request.scored_token != RowResult::non_finite) sample_whole_row(row, 0, {request, nullptr, result});
}

}  // namespace infer_dist::kernels
