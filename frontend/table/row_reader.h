#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace infer_dist::frontend {

// Reads the rows of one table file, in bounded memory. Whatever the file's format, values come out as JSON
// text. Every failure is an InputError that names the file.
class RowReader {
 public:
  virtual ~RowReader() = default;

  // Moves to the next row. Returns false at the end.
  virtual bool next() = 0;
  // The current row as one object, with its columns in the file's order.
  virtual std::string row_json() const = 0;
  // One value of the current row. It is "null" if the row lacks the column.
  virtual std::string cell_json(std::string_view column) const = 0;
  // The number of blank lines before the current row. Only JSON Lines count them, as they do for requests.
  virtual int64_t blank_lines_before() const { return 0; }
};

// Where to read a table file, and what messages call it. The two differ for a pipe, which is read from a
// copy.
struct TableSource {
  std::string path;
  std::string name;
};

}  // namespace infer_dist::frontend
