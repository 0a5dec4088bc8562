#include "frontend/table/arrow/arrow_reader.h"

#include <arrow/io/file.h>
#include <arrow/ipc/reader.h>
#include <parquet/arrow/reader.h>
#include <parquet/file_reader.h>

#include <algorithm>

#include "core/base/error.h"
#include "frontend/protocol/json_text.h"
#include "frontend/table/arrow/arrow_json.h"

namespace infer_dist::frontend {
namespace {

// Enough rows for about 4 MiB, judging by the row group that has the largest ones.
int64_t parquet_batch_rows(const parquet::FileMetaData& metadata) {
  int64_t row_bytes = 1;
  for (int index = 0; index < metadata.num_row_groups(); ++index) {
    const auto group = metadata.RowGroup(index);
    row_bytes = std::max(row_bytes, group->total_byte_size() / std::max<int64_t>(group->num_rows(), 1));
  }
  return std::clamp<int64_t>((4 << 20) / row_bytes, 1, 1024);
}

// Arrow takes a stream that is cut off between two batches for a whole one, so this looks for its end marker.
arrow::Status check_stream_end(arrow::io::ReadableFile& file) {
  constexpr std::string_view marker("\xff\xff\xff\xff\0\0\0\0", 8);
  ARROW_ASSIGN_OR_RAISE(const int64_t size, file.GetSize());
  ARROW_ASSIGN_OR_RAISE(const auto end,
                        file.ReadAt(std::max<int64_t>(size - 8, 0), std::min<int64_t>(size, 8)));
  if (end->ToString() != marker)
    return arrow::Status::Invalid("it is cut short, or its writer was not closed");
  return file.Seek(0);
}

}  // namespace

ArrowReader::ArrowReader(const ArrowSource& source, std::span<const std::string> wanted)
    : name_(source.file.name) {
  check([&] {
    return source.format == ArrowSource::Format::parquet ? open_parquet(source.file.path, wanted)
                                                         : open_ipc(source);
  });
}

ArrowReader::~ArrowReader() = default;

arrow::Status ArrowReader::open_parquet(const std::string& path, std::span<const std::string> wanted) {
  // By default, Arrow holds whole column chunks in memory. pandas puts a million rows into one.
  parquet::ReaderProperties properties(arrow::system_memory_pool());
  properties.enable_buffered_stream();
  properties.set_page_checksum_verification(true);
  parquet::arrow::FileReaderBuilder builder;
  ARROW_RETURN_NOT_OK(builder.OpenFile(path, /*memory_map=*/false, properties));
  const std::shared_ptr<parquet::FileMetaData> metadata = builder.raw_reader()->metadata();
  parquet::ArrowReaderProperties batching;
  batching.set_pre_buffer(false);
  // Spark's old timestamps would be read as nanoseconds, which overflow for a date such as 9999-12-31.
  batching.set_coerce_int96_timestamp_unit(arrow::TimeUnit::MICRO);
  batching.set_batch_size(parquet_batch_rows(*metadata));
  ARROW_ASSIGN_OR_RAISE(parquet_,
                        builder.memory_pool(arrow::system_memory_pool())->properties(batching)->Build());
  ARROW_RETURN_NOT_OK(parquet_->GetSchema(&schema_));

  std::vector<int> leaves;  // a nested column has several
  for (int leaf = 0; leaf < metadata->num_columns(); ++leaf) {
    if (wanted.empty() || std::ranges::count(wanted, metadata->schema()->GetColumnRoot(leaf)->name()) > 0)
      leaves.push_back(leaf);
  }
  // A batch spans no two row groups: Arrow cannot join their dictionaries inside a nested column.
  next_batch_ = [this, leaves, group = 0, groups = metadata->num_row_groups(),
                 batches = std::shared_ptr<arrow::RecordBatchReader>()]() mutable
      -> arrow::Result<std::shared_ptr<arrow::RecordBatch>> {
    for (std::shared_ptr<arrow::RecordBatch> batch;;) {
      if (batches) ARROW_RETURN_NOT_OK(batches->ReadNext(&batch));
      if (batch || group == groups) return batch;
      ARROW_ASSIGN_OR_RAISE(batches, parquet_->GetRecordBatchReader({group++}, leaves));
    }
  };
  return arrow::Status::OK();
}

arrow::Status ArrowReader::open_ipc(const ArrowSource& source) {
  arrow::ipc::IpcReadOptions options;
  options.memory_pool = arrow::system_memory_pool();
  options.use_threads = false;
  ARROW_ASSIGN_OR_RAISE(const auto file,
                        arrow::io::ReadableFile::Open(source.file.path, options.memory_pool));
  if (source.format == ArrowSource::Format::ipc_stream) {
    ARROW_RETURN_NOT_OK(check_stream_end(*file));
    ARROW_ASSIGN_OR_RAISE(const auto stream, arrow::ipc::RecordBatchStreamReader::Open(file, options));
    schema_ = stream->schema();
    next_batch_ = [stream] { return stream->Next(); };
    return arrow::Status::OK();
  }
  ARROW_ASSIGN_OR_RAISE(const auto batches, arrow::ipc::RecordBatchFileReader::Open(file, options));
  schema_ = batches->schema();
  next_batch_ = [batches, index = 0]() mutable -> arrow::Result<std::shared_ptr<arrow::RecordBatch>> {
    if (index == batches->num_record_batches()) return nullptr;
    return batches->ReadRecordBatch(index++);
  };
  return arrow::Status::OK();
}

bool ArrowReader::next() {
  if (batch_ && ++index_ < batch_->num_rows()) return true;
  index_ = 0;
  check([&] {
    do {
      ARROW_ASSIGN_OR_RAISE(batch_, next_batch_());
    } while (batch_ && batch_->num_rows() == 0);
    // Reading checks neither offsets nor UTF-8, so a damaged file could otherwise give any bytes.
    return batch_ ? batch_->ValidateFull() : arrow::Status::OK();
  });
  return batch_ != nullptr;
}

std::string ArrowReader::row_json() const {
  std::string json = "{";
  for (int column = 0; column < batch_->num_columns(); ++column) {
    if (column > 0) json += ',';
    append_json_string(json, batch_->column_name(column));
    json += ':';
    append_arrow_json(json, *batch_->column(column), index_);
  }
  return json + '}';
}

std::string ArrowReader::cell_json(std::string_view column) const {
  const std::shared_ptr<arrow::Array> values = batch_->GetColumnByName(std::string(column));
  if (!values) return "null";
  std::string json;
  append_arrow_json(json, *values, index_);
  return json;
}

void ArrowReader::check(const std::function<arrow::Status()>& work) const {
  arrow::Status status;
  try {
    status = work();
  } catch (const parquet::ParquetException& error) {
    status = arrow::Status::Invalid(error.what());
  }
  if (!status.ok()) throw InputError("cannot read {}: {}", name_, status.message());
}

}  // namespace infer_dist::frontend
