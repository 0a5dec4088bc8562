#pragma once

#include <limits>

#include "engine/plan/layout_memory.h"
#include "runtime/model_files.h"

namespace infer_dist {

// What the ranks of a running job have for the model. It must be the same on all, so that all choose alike.
struct JobMemory {
  const ModelFiles& model;
  PlanSettings settings;
  const Target& target;
  int64_t budget = 0;  // of the rank that has least
  int64_t largest_cache = std::numeric_limits<int64_t>::max();
};

// By the rules of `choose_layout`, with `hosts` by rank. A layout fits if it holds the whole context, so that
// having more nodes never shortens that.
Layout layout_of_job(const Options& options, std::span<const std::string> hosts, const JobMemory& memory);

// A sentence for the error of a model that does not fit: a layout that would, of as many ranks or of more.
// Empty if there is none.
std::string advise_layout(std::span<const std::string> hosts, const JobMemory& memory);

}  // namespace infer_dist
