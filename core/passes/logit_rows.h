#pragma once

#include "core/ir/graph.h"

namespace infer_dist {

// Takes a graph whose outputs have a row for each token, and makes it compute only the rows that need logits.
// Tokens affect each other only through the KV cache, so the other rows are dropped right after the last
// attention. That saves most of the last layer's and the LM head's work in a prefill.
void keep_logit_rows(Graph& graph);

}  // namespace infer_dist
