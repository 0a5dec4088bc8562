#pragma once

#include <span>
#include <string_view>

#include "core/ir/graph.h"

namespace infer_dist {

// A rewrite that saves launches or memory traffic, and changes results by rounding at most.
struct Fusion {
  std::string_view name;
  void (*rewrite)(Graph&);
};

// Every fusion, in the order to apply them. Any subset gives a valid graph.
std::span<const Fusion> all_fusions();

void fuse(Graph& graph, std::span<const Fusion> fusions);

}  // namespace infer_dist
