#include "frontend/table/csv_records.h"

#include "core/base/format.h"
#include "frontend/protocol/request_limits.h"
#include "text/utf8.h"

namespace infer_dist::frontend {

CsvRecords::CsvRecords(const TableSource& source, CsvDialect dialect)
    : name_(source.name), dialect_(dialect), file_(source.path, source.name) {}

int CsvRecords::peek() {
  if (unread_.empty()) unread_ = file_.read();
  return unread_.empty() ? end_of_file : static_cast<unsigned char>(unread_.front());
}

int CsvRecords::take() {
  const int byte = peek();
  if (byte == end_of_file) return byte;
  unread_.remove_prefix(1);
  if (byte == '\n' || (byte == '\r' && peek() != '\n')) ++line_;
  if (++record_bytes_ > max_line_bytes) {
    throw InputError("line {} of {} begins a row of more than {}; is a quote not closed?", record_line_,
                     name_, format_bytes(max_line_bytes));
  }
  return byte;
}

bool CsvRecords::at_cell_end() {
  const int byte = peek();
  return byte == dialect_.delimiter || byte == '\n' || byte == '\r' || byte == end_of_file;
}

void CsvRecords::read_quoted(std::string& cell) {
  const int64_t opened = line_;
  take();
  for (int byte = take(); byte != '"' || peek() == '"'; byte = take()) {
    if (byte == end_of_file)
      throw InputError("line {} of {} opens a quote that is never closed", opened, name_);
    if (byte == '"') take();
    cell += static_cast<char>(byte);
  }
  if (at_cell_end()) return;
  throw StrayQuoteError(
      "line {} of {} has a cell that begins with a quote, and goes on after the closing one; put the whole "
      "cell in quotes, and double those inside it",
      opened, name_);
}

bool CsvRecords::read_record() {
  record_line_ = line_;
  record_bytes_ = 0;
  cells_.clear();
  bool quoted = false;
  bool has_text = false;
  do {
    if (dialect_.skips_space && !cells_.empty() && peek() == ' ') take();
    std::string& cell = cells_.emplace_back();
    while (!at_cell_end()) {
      if (dialect_.quotes && cell.empty() && peek() == '"') {
        read_quoted(cell);
        quoted = true;
      } else {
        cell += static_cast<char>(take());
        // Files that were joined with cat can have a byte order mark on any line.
        if (cells_.size() == 1 && cell == text::byte_order_mark) cell.clear();
      }
    }
    if (!text::is_valid_utf8(cell))
      throw InputError("line {} of {} is not UTF-8 text; save the file as \"CSV UTF-8\"", record_line_,
                       name_);
    if (cell.find('\0') != std::string::npos)
      throw InputError("line {} of {} has a NUL byte, so it is damaged, or is not UTF-8 text", record_line_,
                       name_);
    has_text = has_text || cell.find_first_not_of(" \t") != std::string::npos;
  } while (take() == dialect_.delimiter);
  // In a file of one column, "" is how a row with an empty text differs from a blank line.
  return has_text || (quoted && cells_.size() == 1);
}

bool CsvRecords::next() {
  while (peek() != end_of_file) {
    if (read_record()) return true;
  }
  return false;
}

}  // namespace infer_dist::frontend
