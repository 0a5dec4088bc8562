#pragma once

#include "engine/generator.h"
#include "engine/plan/limits.h"

namespace infer_dist::engine {

// Why the engine cannot run `request`, as a phrase that follows "a sequence", or null if it can.
//
// The frontend refuses all such requests first, in the user's terms. This second check is there because
// kernels trust their inputs: a token id outside the vocabulary, say, would be an out-of-bounds access.
const char* request_error(const SequenceRequest& request, const EngineLimits& limits);

}  // namespace infer_dist::engine
