#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "frontend/table/column_type.h"
#include "frontend/table/row_reader.h"

// Reads JSON Lines, or a JSON array, as a table. Each object is a row.

namespace infer_dist::frontend {

// JSON has no header, so this reads up to `limit` rows, and widens `type` to fit them. Returns the keys that
// occur in them. Throws InputError at a line that is not a JSON object.
std::vector<std::string> survey_json_rows(const TableSource& source, int64_t limit, ColumnType& type);

std::unique_ptr<RowReader> open_json_rows(const TableSource& source);

}  // namespace infer_dist::frontend
