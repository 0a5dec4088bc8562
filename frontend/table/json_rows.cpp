#include "frontend/table/json_rows.h"

#include <nlohmann/json.hpp>
#include <set>

#include "core/base/error.h"
#include "core/base/format.h"
#include "frontend/io/line_reader.h"
#include "frontend/protocol/fields.h"
#include "frontend/protocol/json_text.h"
#include "frontend/protocol/request_limits.h"

namespace infer_dist::frontend {
namespace {

class JsonRowReader final : public RowReader {
 public:
  explicit JsonRowReader(const TableSource& source) : lines_(source.path, source.name) {}

  bool next() override {
    if (line_ != nullptr) {
      last_number_ = line_->number;
      lines_.pop();
    }
    line_ = lines_.peek(LineReader::wait_forever);
    if (line_ != nullptr && line_->too_long) refuse("it is longer than " + format_bytes(max_line_bytes));
    return line_ != nullptr;
  }

  std::string row_json() const override { return std::string(line_->text); }

  std::string cell_json(std::string_view column) const override {
    const std::string_view json = json_member(line_->text, column, unescape_json_string);
    return std::string(json.empty() ? "null" : json);
  }

  int64_t blank_lines_before() const override { return line_->number - last_number_ - 1; }

  [[noreturn]] void refuse(std::string_view reason) const {
    throw InputError("line {} of {} is not a row of a table: {}", line_->number, lines_.name(), reason);
  }

 private:
  LineReader lines_;
  const InputLine* line_ = nullptr;
  int64_t last_number_ = 0;
};

}  // namespace

std::vector<std::string> survey_json_rows(const TableSource& source, int64_t limit, ColumnType& type) {
  std::set<std::string> keys;
  JsonRowReader rows(source);
  for (int64_t row = 0; row < limit && rows.next(); ++row) {
    const std::string json = rows.row_json();
    try {
      const nlohmann::json object = parse_json_object(json);
      for (const auto& member : object.items()) keys.insert(member.key());
      widen_type(type, json);
    } catch (const InputError& error) {
      rows.refuse(error.what());
    }
  }
  return {keys.begin(), keys.end()};
}

std::unique_ptr<RowReader> open_json_rows(const TableSource& source) {
  return std::make_unique<JsonRowReader>(source);
}

}  // namespace infer_dist::frontend
