#pragma once

#include "kernels/sample/whole_row.h"

// The rules of `process_logits` and `rescore`, for both backends. Processed logits stay finite, so that the
// sampler still tells an overflow in the model.

namespace infer_dist {

// Far enough apart that no edited token loses to a masked one, and no temperature brings either back.
constexpr float edited_logit_bound = 1e20F;
constexpr float masked_logit = -1e30F;

INFER_DIST_SHARED bool mask_allows(const uint32_t* mask, int32_t token) {
  return (mask[token / 32] >> (token % 32) & 1) != 0;
}

// The bias comes first and the repetition penalty next, as in transformers.
INFER_DIST_SHARED float edit_logit(float logit, const LogitEdit& edit, const SamplingParams& sampling) {
  if (!(fabsf(logit) < INFINITY)) return logit;
  logit += edit.bias;
  if (edit.count != LogitEdit::unseen)
    logit = logit > 0 ? logit / sampling.repetition_penalty : logit * sampling.repetition_penalty;
  if (edit.count > 0)
    logit -= sampling.presence_penalty + sampling.frequency_penalty * static_cast<float>(edit.count);
  return fminf(fmaxf(logit, -edited_logit_bound), edited_logit_bound);
}

// Reports the token that was drawn as scoring it would, from the model's own logits.
template <typename Row>
INFER_DIST_SHARED void rescore_row(Row& row, StepRow request, RowResult& result) {
  request.scored_token = result.chosen.token;
  if (request.scored_token != RowResult::non_finite) sample_whole_row(row, 0, {request, nullptr, result});
}

}  // namespace infer_dist
