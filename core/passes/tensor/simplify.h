#pragma once

#include "core/ir/evaluator.h"

namespace infer_dist {

// Common subexpression elimination: nodes with the same op and inputs become one, and so do equal small
// constants.
void merge_duplicates(Graph& graph, const Evaluator& evaluate);

// Moves transposes past the Pointwise and Concat nodes that read them. The transposes to and from
// channels-last between two convolutions then meet and cancel.
void sink_transposes(Graph& graph, const Evaluator& evaluate);

// Text that is equal for two constants only if their elements are: the bytes of a small one, or the address
// of a large one. So it is valid only while the constant's memory lives.
std::string constant_key(const HostTensor& constant);

}  // namespace infer_dist
