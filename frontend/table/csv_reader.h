#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "frontend/table/csv_records.h"
#include "frontend/table/row_reader.h"

// Reads CSV and TSV as spreadsheets and data frame libraries save them. All values are text.

namespace infer_dist::frontend {

struct CsvLayout {
  CsvDialect dialect;
  std::vector<std::string> columns;  // empty for a file without any text
  int64_t header_line = 0;
  bool has_title = false;  // there is text above the header
};

// Finds the delimiter and the header, as those that give all the `required` columns. If none does, it returns
// the layout of the first row, whose missing columns the caller reports.
CsvLayout find_csv_layout(const TableSource& source, std::span<const std::string> required);

std::unique_ptr<RowReader> open_csv(const TableSource& source, const CsvLayout& layout);

}  // namespace infer_dist::frontend
