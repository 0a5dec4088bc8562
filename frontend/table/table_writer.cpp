#include "frontend/table/table_writer.h"

#include <utility>

#include "core/base/error.h"
#include "frontend/job/result_line.h"
#include "frontend/protocol/fields.h"
#include "frontend/protocol/json_text.h"
#include "frontend/table/table_format.h"

namespace infer_dist::frontend {

TableWriter::TableWriter(const Table& table, std::function<void(std::string_view)> write)
    : table_(table), write_(std::move(write)) {}

TableWriter::TableWriter(const Table& table, const File& file, const std::filesystem::path& name)
    : table_(table) {
  if (names_parquet(name)) {
    parquet_ = arrow_module(name.string()).create(file.descriptor(), name, table.parquet_layout());
  } else {
    compressor_ = std::make_unique<Compressor>(file, name);
    write_ = [compressor = compressor_.get()](std::string_view text) { compressor->write(text); };
  }
}

void TableWriter::add(std::string_view results) {
  while (!results.empty()) {
    const std::string_view result = results.substr(0, results.find('\n'));
    add_result(result);
    results.remove_prefix(result.size() + 1);
  }
  flush();
}

const TableFile& TableWriter::next_row(std::string_view result) {
  while (!rows_ || !rows_->next()) {
    if (next_file_ == table_.files().size()) throw Error("the input has lost rows while the job ran");
    rows_ = table_.files()[next_file_++].open();
  }
  const TableFile& file = table_.files()[next_file_ - 1];
  // A result's id is a hash of its request. Comparing it ensures that no row gets another row's result.
  const auto member = [&](std::string_view key) { return json_member(result, key, unescape_json_string); };
  const std::string request = table_.row_template().request_line(*rows_, file.binding);
  const RequestLine line({.number = std::stoll(std::string(member("line"))), .text = request});
  if (result_id(line.label()) != unescape_json_string(member("id")))
    throw Error("{} was changed while the job ran; the job goes on with the input as it was",
                file.source.name);
  return file;
}

void TableWriter::add_result(std::string_view result) {
  constexpr size_t block_bytes = 1 << 20;
  const TableFile& file = next_row(result);
  const ParquetLayout& layout = table_.parquet_layout();
  std::string input = parquet_ && file.arrow ? "" : rows_->row_json();
  const Cell input_cells = parquet_ && !file.arrow ? to_cell(input, layout.text_inputs) : Cell();
  // The JSON objects of the input and of a sample are joined by replacing the braces between them.
  if (!parquet_) {
    input.pop_back();
    if (trim_json_space(input) != "{") input += ',';
  }
  for (const std::string& sample : table_.result_columns().rows(result)) {
    if (!parquet_) {
      lines_.append(input).append(sample, 1) += '\n';
      if (lines_.size() > block_bytes) flush();
    } else if (file.arrow) {
      parquet_->add(*rows_, to_cell(sample, layout.result));
    } else {
      parquet_->add(input_cells, to_cell(sample, layout.result));
    }
  }
}

void TableWriter::flush() {
  if (!lines_.empty()) write_(lines_);
  lines_.clear();
}

void TableWriter::finish() {
  if (parquet_) parquet_->finish();
  if (compressor_) compressor_->finish();
}

}  // namespace infer_dist::frontend
