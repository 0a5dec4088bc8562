#pragma once

#include <chrono>
#include <deque>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/base/file.h"
#include "frontend/io/line_reader.h"
#include "frontend/table/arrow_module.h"
#include "frontend/table/csv_reader.h"
#include "frontend/table/input_options.h"
#include "frontend/table/result_columns.h"
#include "frontend/table/row_template.h"

// The input of a job with --template. Its rows are turned into request lines, which the job runs and journals
// like any others. At the end, TableWriter reads the rows again and joins them with their results.

namespace infer_dist::frontend {

struct TableFile {
  TableSource source;
  // At most one of these is set. If neither is, the file holds JSON.
  std::optional<ArrowSource> arrow;
  std::optional<CsvLayout> csv;
  ColumnBinding binding;

  // Only the `wanted` columns are sure to be read, or all if there are none.
  std::unique_ptr<RowReader> open(std::span<const std::string> wanted = {}) const;
};

// Thread-safe.
class Table {
 public:
  // Copies pipes to scratch files, and reads each file's columns. Throws InputError if the template does not
  // suit one of them, or if the output could not hold them.
  Table(std::span<const std::filesystem::path> paths, const InputOptions& options);

  const std::deque<TableFile>& files() const { return files_; }
  const RowTemplate& row_template() const { return template_; }
  const ResultColumns& result_columns() const { return *result_columns_; }
  const ParquetLayout& parquet_layout() const { return layout_; }
  // Changes whenever a file does. Request lines hold only some columns, so their hash would not tell.
  const std::string& stamp() const { return stamp_; }
  // The time at which the last pipe reached EOF, or the clock's epoch without one.
  std::chrono::steady_clock::time_point pipe_end() const { return pipe_end_; }

  // A source of the file's request lines, for a LineReader.
  LineReader::TextSource request_lines(const TableFile& file) const;

 private:
  // Also adds the file to the stamp.
  TableSource make_rereadable(const std::filesystem::path& path, const std::filesystem::path& output);
  // Finds the file's format, and returns its columns.
  std::vector<std::string> read_columns(TableFile& file, const InputOptions& options);

  RowTemplate template_;
  std::vector<File> pipe_copies_;
  std::deque<TableFile> files_;
  std::optional<ResultColumns> result_columns_;
  ParquetLayout layout_{.text_inputs = {.kind = ColumnType::Kind::object}};
  std::string stamp_;
  std::chrono::steady_clock::time_point pipe_end_;
};

}  // namespace infer_dist::frontend
