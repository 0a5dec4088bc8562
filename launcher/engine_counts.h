#pragma once

#include "engine/route/mesh_engine.h"

namespace infer_dist::launcher {

// Logs the preemptions, and with `speculation` the accepted drafts, when a job or a server ends.
void print_engine_counts(const engine::EngineCounts& counts, bool speculation);

}  // namespace infer_dist::launcher
