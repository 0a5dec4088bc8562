#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "core/base/file.h"
#include "frontend/io/compression.h"
#include "frontend/table/table.h"

namespace infer_dist::frontend {

// Writes a job's output table: it reads the input's rows again, and appends the columns of their results.
class TableWriter {
 public:
  // Writes JSON Lines through `write`.
  TableWriter(const Table& table, std::function<void(std::string_view)> write);
  // Writes to an empty file, in the format and the compression that the ending of `name` asks for.
  TableWriter(const Table& table, const File& file, const std::filesystem::path& name);

  // Takes whole result lines, in input order. Throws if one does not answer the row that is next.
  void add(std::string_view results);
  void finish();

 private:
  // Moves to the row that `result` answers, and returns its file.
  const TableFile& next_row(std::string_view result);
  void add_result(std::string_view result);
  void flush();

  const Table& table_;
  size_t next_file_ = 0;
  std::unique_ptr<RowReader> rows_;

  std::unique_ptr<ParquetWriter> parquet_;  // null for JSON Lines
  std::unique_ptr<Compressor> compressor_;
  std::function<void(std::string_view)> write_;
  std::string lines_;  // not yet passed to `write_`
};

}  // namespace infer_dist::frontend
