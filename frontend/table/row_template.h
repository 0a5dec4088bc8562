#pragma once

#include <map>
#include <string>
#include <vector>

#include "frontend/protocol/context.h"
#include "frontend/table/input_options.h"
#include "frontend/table/row_reader.h"
#include "text/jinja/template.h"

namespace infer_dist::frontend {

// The columns of one file that make its requests.
struct ColumnBinding {
  std::map<std::string, std::string> variables;  // the column for each of the template's variables
  bool whole_row = false;                        // the template reads all columns, as the variable `row`
  std::string id;                                // empty without --id-column

  // The columns that have to be read. Empty for all.
  std::vector<std::string> columns() const;
};

// --template and --id-column, which turn a table's row into a request line. Thread-safe.
class RowTemplate {
 public:
  // Throws InputError if the template does not parse, or if the flags do not suit the model.
  RowTemplate(const TableFlags& flags, const ModelContext& model);

  bool makes_chats() const { return chat_; }
  // The names that every file must have a column for.
  const std::vector<std::string>& required_columns() const { return required_; }
  // Throws InputError if a column is missing, or if a name could mean several.
  ColumnBinding bind(const std::vector<std::string>& columns, const std::string& file) const;

  // The request for the current row, without a newline. A row that cannot be rendered gives a line that fails
  // with the reason.
  std::string request_line(const RowReader& row, const ColumnBinding& binding) const;

 private:
  text::jinja::Text render(const RowReader& row, const ColumnBinding& binding) const;
  void append_prompt(std::string& line, const text::jinja::Text& prompt) const;

  const ModelContext& model_;
  text::jinja::Template template_;
  std::string id_column_;
  bool chat_;
  std::vector<std::string> variables_;  // all names that the template reads, also those that it may assign
  std::vector<std::string> required_;
  std::vector<std::string> special_tokens_;
};

}  // namespace infer_dist::frontend
