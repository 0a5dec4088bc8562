#pragma once

#include "kernels/attention/spec.h"

// Checks the spec and the options, which last from step to step.

namespace infer_dist::kernels {

// Returns the spec with its defaults filled in.
AttentionSpec checked_spec(AttentionSpec spec);
void check_options(const AttentionOptions& options);

// Throws an InputError unless low <= value <= high.
void require_between(const char* name, int64_t value, int64_t low, int64_t high);

}  // namespace infer_dist::kernels
