#pragma once

#include "core/ir/graph.h"

// What a rank's attention layers can share. That depends on which layers and heads the rank has, so these
// passes run after `cut_stage` and `partition`.

namespace infer_dist {

// A cache group is a set of layers that share a page table (models/cache_layout.h). This lets layers of
// different groups use the same cache tensors, where their types are equal. A page belongs to one group at a
// time, so they never write the same rows.
void share_cache_tensors(Graph& graph);

// Adds a graph input for each distinct AttentionShape, and makes it the `plan` operand of all attention nodes
// with that shape. The host then plans attention's work items once per step and shape, instead of once per
// layer.
void share_attention_plans(Graph& graph);

}  // namespace infer_dist
