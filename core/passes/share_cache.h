#pragma once

#include "core/ir/graph.h"

// What a rank's attention layers can share. That depends on which layers and heads the rank has, so these
// passes run after `cut_stage` and `partition`.

namespace infer_dist {

// Lets layers of different cache groups use the same cache tensors, where their types are equal. A page
// belongs to one group at a time, so they never write the same rows.
void share_cache_tensors(Graph& graph);

// Adds an input to the graph for each distinct AttentionShape, and makes it the plan of the layers with that
// shape. The host plans each once a step.
void share_attention_plans(Graph& graph);

}  // namespace infer_dist
