#pragma once

#include <arrow/type_fwd.h>

#include <cstdint>

#include "frontend/table/column_type.h"

// Builds Arrow's arrays from Cells.

namespace infer_dist::frontend {

// The fields for the members of an object.
arrow::FieldVector arrow_fields(const ColumnType& object);

// `builder` must be of the cell's type. Adds the cell's approximate size to `bytes`.
arrow::Status append_cell(arrow::ArrayBuilder& builder, const Cell& cell, int64_t& bytes);

}  // namespace infer_dist::frontend
