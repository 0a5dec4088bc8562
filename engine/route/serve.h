#pragma once

#include "core/program/token_constraint.h"
#include "dist/mesh.h"
#include "engine/execute/executor.h"
#include "engine/generator.h"
#include "engine/speculate/speculation.h"

namespace infer_dist {

// One replica's totals. Only its first rank has them; the other ranks return zeros.
struct ServedCounts {
  int64_t steps = 0;
  int64_t replayed_steps = 0;
  int64_t preemptions = 0;
  DraftCounts drafts;
};

// Runs the engine on the whole mesh. All ranks must call this. Rank 0 calls `drive` with a Generator for all
// replicas, and every rank returns when `drive` does. Sequences that are unfinished then are dropped.
//
// With several replicas, `drive` runs on a separate thread, so that the first replica's steps never keep the
// others waiting. Each replica's first rank needs its own `compiler` for grammars, and its own `speculation`
// for speculative decoding.
ServedCounts serve(Executor& executor, Mesh& mesh, const std::function<void(Generator&)>& drive,
                   ConstraintCompiler* compiler = nullptr, Speculation* speculation = nullptr);

}  // namespace infer_dist
