#pragma once

#include <optional>

#include "core/ir/graph.h"

namespace infer_dist {

// The last pass over a graph of tensor ops. It turns each reshape, transpose, slice and broadcast into a
// Strided view, and adds a copy only where strides cannot express the result or the reader's kernel needs a
// dense operand. The outputs become dense. A MatMul gets operands of [batch, rows, columns], whose rows or
// columns are contiguous.
void assign_strides(Graph& graph);

// The strides under which the same memory has the shape `to`, if there are any.
std::optional<Extents> reshaped_strides(const Extents& shape, const Extents& strides, const Extents& to);

}  // namespace infer_dist
