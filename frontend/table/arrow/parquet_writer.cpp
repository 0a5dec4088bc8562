#include "frontend/table/arrow/parquet_writer.h"

#include <arrow/array.h>
#include <arrow/array/builder_base.h>
#include <arrow/compute/cast.h>
#include <arrow/io/file.h>
#include <arrow/table.h>
#include <arrow/util/byte_size.h>
#include <fcntl.h>
#include <parquet/arrow/writer.h>

#include <utility>

#include "core/base/error.h"
#include "frontend/table/arrow/arrow_cells.h"
#include "frontend/table/arrow/arrow_reader.h"

namespace infer_dist::frontend {
namespace {

// A row group is built in memory, and this is what bounds it.
constexpr int64_t row_group_bytes = 16 << 20;
// What an array takes in memory beside its values.
constexpr int64_t array_overhead_bytes = 256;

// The union of the inputs' columns. It keeps the first file's metadata, from which pandas and `datasets`
// restore their own types.
arrow::Result<std::shared_ptr<arrow::Schema>> unify_input_schemas(const ParquetLayout& layout) {
  std::vector<std::shared_ptr<arrow::Schema>> schemas;
  schemas.reserve(layout.arrow_inputs.size() + 1);
  for (const ArrowSource& source : layout.arrow_inputs) schemas.push_back(ArrowReader(source).schema());
  if (schemas.empty() || !layout.text_inputs.children.empty())
    schemas.push_back(arrow::schema(arrow_fields(layout.text_inputs)));
  // Shards may differ in the width of a type, but a value must never change, as a long integer would in a
  // float.
  auto widening = arrow::Field::MergeOptions::Permissive();
  widening.promote_integer_to_float = widening.promote_decimal_to_float = false;
  ARROW_ASSIGN_OR_RAISE(const auto unified, arrow::UnifySchemas(schemas, widening));
  arrow::FieldVector fields = unified->fields();
  for (auto& field : fields) {
    for (const auto& schema : schemas) {
      if (schema->GetFieldIndex(field->name()) < 0) field = field->WithNullable(true);
    }
  }
  return arrow::schema(fields, schemas.front()->metadata());
}

// Collects rows of Cells as the arrays of their columns.
class CellRows {
 public:
  arrow::Status open(const ColumnType& object) {
    return arrow::MakeBuilder(arrow::system_memory_pool(), arrow::struct_(arrow_fields(object)), &builder_);
  }
  arrow::Status append(const Cell& row, int64_t& bytes) { return append_cell(*builder_, row, bytes); }
  bool empty() const { return builder_->length() == 0; }
  arrow::Result<std::shared_ptr<arrow::RecordBatch>> take() {
    ARROW_ASSIGN_OR_RAISE(const auto rows, builder_->Finish());
    return arrow::RecordBatch::FromStructArray(rows);
  }

 private:
  std::unique_ptr<arrow::ArrayBuilder> builder_;
};

class RowGroupWriter final : public ParquetWriter {
 public:
  RowGroupWriter(int descriptor, std::string name, const ParquetLayout& layout) : name_(std::move(name)) {
    if (const arrow::Status status = open(descriptor, layout); !status.ok())
      throw InputError("cannot write the input's columns to {}: {}", name_, status.message());
  }

  void add(const RowReader& input, const Cell& result) override {
    const auto& reader = static_cast<const ArrowReader&>(input);
    const std::shared_ptr<arrow::RecordBatch>& batch = reader.batch();
    if (batch != run_.batch) row_bytes_ = arrow::util::TotalBufferSize(*batch) / batch->num_rows();
    if (batch != run_.batch || reader.index() != run_.end) {
      check(end_run());
      run_ = {batch, reader.index(), reader.index()};
    }
    ++run_.end;
    bytes_ += row_bytes_;
    add_result(result);
  }

  void add(const Cell& input, const Cell& result) override {
    if (run_.batch) check(end_run());
    run_ = {};
    check(text_rows_.append(input, bytes_));
    add_result(result);
  }

  void finish() override {
    check(write_row_group());
    check(writer_->Close());
    check(file_->Close());
  }

 private:
  // Consecutive rows of an input batch. They are written as a slice of it, so no value is converted.
  struct Run {
    std::shared_ptr<arrow::RecordBatch> batch;
    int64_t begin = 0;
    int64_t end = 0;
  };

  arrow::Status open(int descriptor, const ParquetLayout& layout) {
    ARROW_ASSIGN_OR_RAISE(input_schema_, unify_input_schemas(layout));
    arrow::FieldVector fields = input_schema_->fields();
    for (auto& field : arrow_fields(layout.result)) fields.push_back(std::move(field));
    schema_ = arrow::schema(fields, input_schema_->metadata());
    chunks_.resize(input_schema_->num_fields());
    ARROW_RETURN_NOT_OK(text_rows_.open(layout.text_inputs));
    ARROW_RETURN_NOT_OK(results_.open(layout.result));

    // Arrow closes the descriptor that it is given.
    ARROW_ASSIGN_OR_RAISE(file_, arrow::io::FileOutputStream::Open(fcntl(descriptor, F_DUPFD_CLOEXEC, 0)));
    parquet::WriterProperties::Builder properties;
    properties.memory_pool(arrow::system_memory_pool())
        ->compression(arrow::Compression::ZSTD)
        ->enable_page_checksum();
    // Without its Arrow schema, a file would lose time zones and categories.
    return parquet::arrow::FileWriter::Open(*schema_, arrow::system_memory_pool(), file_, properties.build(),
                                            parquet::ArrowWriterProperties::Builder().store_schema()->build())
        .Value(&writer_);
  }

  void add_result(const Cell& result) {
    check(results_.append(result, bytes_));
    if (bytes_ >= row_group_bytes) check(write_row_group());
  }

  // Moves the input rows that have been added since the last call to `chunks_`.
  arrow::Status end_run() {
    std::shared_ptr<arrow::RecordBatch> rows;
    if (run_.begin < run_.end) {
      rows = run_.batch->Slice(run_.begin, run_.end - run_.begin);
      run_.begin = run_.end;
    } else if (!text_rows_.empty()) {
      ARROW_ASSIGN_OR_RAISE(rows, text_rows_.take());
    }
    for (int index = 0; rows && index < input_schema_->num_fields(); ++index) {
      const arrow::Field& field = *input_schema_->field(index);
      std::shared_ptr<arrow::Array> values = rows->GetColumnByName(field.name());
      if (!values) {
        ARROW_ASSIGN_OR_RAISE(values, arrow::MakeArrayOfNull(field.type(), rows->num_rows()));
      } else if (!values->type()->Equals(field.type())) {
        ARROW_ASSIGN_OR_RAISE(values, arrow::compute::Cast(*values, field.type()));
      }
      chunks_[index].push_back(std::move(values));
      bytes_ += array_overhead_bytes;
    }
    return arrow::Status::OK();
  }

  arrow::Status write_row_group() {
    if (results_.empty()) return arrow::Status::OK();
    ARROW_RETURN_NOT_OK(end_run());
    ARROW_ASSIGN_OR_RAISE(const auto results, results_.take());
    arrow::ChunkedArrayVector columns;
    for (arrow::ArrayVector& chunks : chunks_)
      columns.push_back(std::make_shared<arrow::ChunkedArray>(std::exchange(chunks, {})));
    for (const auto& values : results->columns())
      columns.push_back(std::make_shared<arrow::ChunkedArray>(values));
    bytes_ = 0;
    return writer_->WriteTable(*arrow::Table::Make(schema_, columns), results->num_rows());
  }

  void check(const arrow::Status& status) const {
    if (!status.ok()) throw Error("cannot write {}: {}", name_, status.ToString());
  }

  std::string name_;
  std::shared_ptr<arrow::Schema> input_schema_;
  std::shared_ptr<arrow::Schema> schema_;
  std::shared_ptr<arrow::io::FileOutputStream> file_;
  std::unique_ptr<parquet::arrow::FileWriter> writer_;

  // The row group that is being built. Its last input rows are in either `run_` or `text_rows_`.
  std::vector<arrow::ArrayVector> chunks_;  // for each input column
  Run run_;
  CellRows text_rows_;
  CellRows results_;
  int64_t bytes_ = 0;
  int64_t row_bytes_ = 0;  // the mean in `run_.batch`
};

}  // namespace

std::unique_ptr<ParquetWriter> create_parquet_writer(int descriptor, const std::string& name,
                                                     const ParquetLayout& layout) {
  return std::make_unique<RowGroupWriter>(descriptor, name, layout);
}

}  // namespace infer_dist::frontend
