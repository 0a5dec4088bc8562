#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/base/error.h"
#include "frontend/io/text_file.h"
#include "frontend/table/row_reader.h"

namespace infer_dist::frontend {

struct CsvDialect {
  static constexpr int no_delimiter = 256;  // for a file of one column

  int delimiter = ',';
  bool quotes = true;        // false if quotation marks are ordinary text, as in many TSV files
  bool skips_space = false;  // a space follows each delimiter
};

// Text after the closing quote of a cell. No program that quotes its cells writes that.
class StrayQuoteError : public InputError {
 public:
  using InputError::InputError;
};

// Splits a file into records and cells, by RFC 4180. Lines may end in LF, CRLF or CR.
//
// Arrow's reader is not used, because it accepts a quote that is never closed, and then takes the following
// rows for a part of that cell.
class CsvRecords {
 public:
  CsvRecords(const TableSource& source, CsvDialect dialect);

  // Moves to the next record that is not empty. Returns false at the end.
  bool next();
  const std::vector<std::string>& cells() const { return cells_; }
  // The line of the file on which the record begins.
  int64_t line() const { return record_line_; }

 private:
  static constexpr int end_of_file = -1;

  int peek();
  int take();
  bool at_cell_end();
  void read_quoted(std::string& cell);
  // Returns whether the record has any content.
  bool read_record();

  std::string name_;
  CsvDialect dialect_;
  TextFile file_;
  std::string_view unread_;
  int64_t line_ = 1;
  int64_t record_line_ = 0;
  int64_t record_bytes_ = 0;
  std::vector<std::string> cells_;
};

}  // namespace infer_dist::frontend
