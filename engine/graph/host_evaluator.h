#pragma once

#include "core/ir/evaluator.h"

namespace infer_dist::engine {

// Folds constants with the CPU backend's kernels, so that no op needs a second implementation for that.
Evaluator make_host_evaluator(int threads);

}  // namespace infer_dist::engine
