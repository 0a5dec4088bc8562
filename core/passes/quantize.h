#pragma once

#include "core/ir/graph.h"

namespace infer_dist {

// Makes each product with an e4m3 weight a scaled one, of a quantised x. A scale holds for `block` of the
// whole weight's columns, or for all if that is 0. Weight and x are padded with zeros to whole blocks, so the
// kernels need not know where a shard begins. It follows the partition and the fusions, which treat such
// weights as any.
void quantize_products(Graph& graph, int32_t block);

}  // namespace infer_dist
