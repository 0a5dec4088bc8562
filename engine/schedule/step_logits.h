#pragma once

#include <optional>
#include <span>

#include "engine/execute/step.h"
#include "engine/plan/limits.h"
#include "engine/schedule/scheduled_chunk.h"

namespace infer_dist::engine {

// Gathers the logit edits and token masks for all rows of a step. Returns nothing while some of them depend
// on a token that an earlier step is still sampling.
std::optional<LogitsProcessing> gather_logits_processing(std::span<const ScheduledChunk> chunks,
                                                         const EngineLimits& limits);

}  // namespace infer_dist::engine
