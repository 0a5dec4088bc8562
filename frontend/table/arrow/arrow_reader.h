#pragma once

#include <arrow/record_batch.h>

#include <functional>
#include <memory>
#include <span>
#include <string>

#include "frontend/table/arrow_module.h"

namespace parquet::arrow {
class FileReader;
}  // namespace parquet::arrow

namespace infer_dist::frontend {

// Reads a Parquet or Arrow IPC file, one record batch at a time.
class ArrowReader final : public RowReader {
 public:
  // Only the `wanted` columns are sure to be read, or all if there are none.
  explicit ArrowReader(const ArrowSource& source, std::span<const std::string> wanted = {});
  ~ArrowReader() override;

  bool next() override;
  std::string row_json() const override;
  std::string cell_json(std::string_view column) const override;

  const std::shared_ptr<arrow::Schema>& schema() const { return schema_; }
  // The current row is row `index()` of `batch()`.
  const std::shared_ptr<arrow::RecordBatch>& batch() const { return batch_; }
  int64_t index() const { return index_; }

 private:
  arrow::Status open_parquet(const std::string& path, std::span<const std::string> wanted);
  arrow::Status open_ipc(const ArrowSource& source);
  // Throws InputError for a failure, whether `work` returns it or throws it.
  void check(const std::function<arrow::Status()>& work) const;

  std::string name_;
  std::unique_ptr<parquet::arrow::FileReader> parquet_;
  std::shared_ptr<arrow::Schema> schema_;
  // Returns null at the end.
  std::function<arrow::Result<std::shared_ptr<arrow::RecordBatch>>()> next_batch_;
  std::shared_ptr<arrow::RecordBatch> batch_;
  int64_t index_ = 0;
};

}  // namespace infer_dist::frontend
