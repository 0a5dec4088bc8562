#pragma once

#include "core/ir/graph.h"

// What a rank's attention layers can share. That depends on which layers and heads the rank has, so these
// passes run after `cut_stage` and `partition`.

namespace infer_dist {

// Lets layers of different cache groups use the same KV cache tensors, where those tensors' types are equal.
// A cache group is a set of layers that share a page table (models/cache_layout.h). A page belongs to one
// group at a time, so layers of different groups never write the same rows.
void share_cache_tensors(Graph& graph);

// Adds a graph input for each distinct AttentionShape, and makes it the `plan` operand of all attention nodes
// with that shape. The host then plans attention's work items once per step and shape, instead of once per
// layer.
void share_attention_plans(Graph& graph);

}  // namespace infer_dist
