#pragma once

#include <limits>

#include "engine/plan/layout_memory.h"
#include "runtime/model_files.h"

namespace infer_dist::runtime {

// What is needed to tell whether a layout fits a job's devices. It must be equal on all ranks, so that they
// all choose the same layout.
struct JobMemory {
  const ModelFiles& model;
  engine::PlanSettings settings;
  const Target& target;
  int64_t budget = 0;                                           // in bytes, on the rank that has least
  int64_t largest_cache = std::numeric_limits<int64_t>::max();  // in bytes
};

// Chooses the layout by the rules of `choose_layout`. `hosts` is indexed by rank. A layout fits only if a
// replica holds the model's whole context, so that adding nodes never shortens the context.
dist::Layout layout_of_job(const engine::LayoutFlags& flags, std::span<const std::string> hosts,
                           const JobMemory& memory);

// A sentence to append to the error when a model does not fit. It names a layout that would fit, on these
// ranks or on more. It is empty if there is no such layout.
std::string advise_layout(std::span<const std::string> hosts, const JobMemory& memory);

}  // namespace infer_dist::runtime
