#pragma once

#include "core/program/token_constraint.h"
#include "dist/mesh.h"
#include "engine/execute/executor.h"
#include "engine/generator.h"
#include "engine/speculate/speculation.h"

namespace infer_dist {

// Of a replica, on its first rank. Other ranks have zeros.
struct ServedCounts {
  int64_t steps = 0;
  int64_t replayed_steps = 0;
  int64_t preemptions = 0;
  DraftCounts drafts;
};

// On all ranks together: runs `drive` on the first rank, with a generator that stands for the whole mesh,
// until it returns. Sequences that are unfinished then are dropped. With several replicas it runs on a
// thread of its own, so that the first replica's steps never keep the others waiting. Each replica's first
// rank needs a compiler if sequences may have a grammar, and a speculation of its own for drafts.
ServedCounts serve(Executor& executor, Mesh& mesh, const std::function<void(Generator&)>& drive,
                   ConstraintCompiler* compiler = nullptr, Speculation* speculation = nullptr);

}  // namespace infer_dist
