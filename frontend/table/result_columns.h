#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "frontend/protocol/context.h"
#include "frontend/table/column_type.h"

namespace infer_dist::frontend {

// The columns that a job adds to its table. All rows have the same request fields, so those decide which
// columns there are. docs/tables.md lists them.
class ResultColumns {
 public:
  // A column whose name is among the `input_columns` gets a suffix.
  ResultColumns(const ModelContext& model, const std::set<std::string>& input_columns);

  const ColumnType& type() const { return type_; }
  // For the job's summary: the columns that got a suffix. Empty if there are none.
  const std::string& remark() const { return remark_; }

  // Turns a result line into a JSON object of these columns for each sample.
  std::vector<std::string> rows(std::string_view result) const;

 private:
  struct Sample;
  struct Column {
    std::string key;  // the name as JSON
    std::string (*read)(const Sample&, std::string_view name);
    std::string name;  // without a suffix
  };

  ColumnType type_{.kind = ColumnType::Kind::object};
  std::vector<Column> columns_;
  int64_t samples_ = 1;
  std::string remark_;
};

}  // namespace infer_dist::frontend
