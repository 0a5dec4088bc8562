#pragma once

#include <vector>

#include "core/ir/graph.h"

namespace infer_dist {

// The live nodes in topological order, section by section. Ties go to the lower id, so ranks whose graphs
// differ only in sizes order their collectives alike. A cycle is an error that names its nodes, and a node
// that reads from a later section is an error too.
std::vector<NodeId> sort_nodes(const Graph& graph);

}  // namespace infer_dist
