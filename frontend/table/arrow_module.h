#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "frontend/table/column_type.h"
#include "frontend/table/row_reader.h"

// The interface of libinfer_dist_arrow.so, which frontend/table/arrow implements. Only that library links to
// Apache Arrow, and it is loaded on first use, so that other jobs do not pay for Arrow's 50 MB.

namespace infer_dist::frontend {

// A file in Parquet, or in Arrow's IPC file or stream format.
struct ArrowSource {
  enum class Format { parquet, ipc_file, ipc_stream };

  TableSource file;
  Format format = Format::parquet;
};

struct ArrowColumn {
  std::string name;
  bool is_binary = false;
};

// Writes a Parquet file whose rows are an input row followed by its result.
class ParquetWriter {
 public:
  virtual ~ParquetWriter() = default;

  // `input` must come from ArrowModule::open, with all columns.
  virtual void add(const RowReader& input, const Cell& result) = 0;
  // For a row of a text file.
  virtual void add(const Cell& input, const Cell& result) = 0;
  virtual void finish() = 0;
};

// The columns of a Parquet output: the union of its inputs' columns, and then the result's.
struct ParquetLayout {
  std::vector<ArrowSource> arrow_inputs;
  ColumnType text_inputs;  // an object, which fits the rows of all CSV and JSON inputs
  ColumnType result;       // an object
};

class ArrowModule {
 public:
  virtual ~ArrowModule() = default;

  virtual std::vector<ArrowColumn> columns(const ArrowSource& source) const = 0;
  // Only the `wanted` columns are sure to be read, or all if there are none.
  virtual std::unique_ptr<RowReader> open(const ArrowSource& source,
                                          std::span<const std::string> wanted) const = 0;
  // Writes to an empty file, which messages call `name`. Throws InputError if the columns cannot be stored.
  virtual std::unique_ptr<ParquetWriter> create(int descriptor, const std::string& name,
                                                const ParquetLayout& layout) const = 0;
};

// Throws an InputError that names `file` if the program was built without Arrow.
const ArrowModule& arrow_module(std::string_view file);

}  // namespace infer_dist::frontend

// The library's only exported function.
extern "C" const infer_dist::frontend::ArrowModule* infer_dist_arrow_module();
