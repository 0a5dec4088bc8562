#include "frontend/table/csv_reader.h"

#include <algorithm>
#include <exception>
#include <tuple>
#include <utility>

#include "frontend/protocol/json_text.h"
#include "frontend/table/column_names.h"

namespace infer_dist::frontend {
namespace {

// The header is looked for in this many rows.
constexpr int max_header_row = 20;

// A row that might be the header, under one choice of delimiter.
struct HeaderCandidate {
  CsvLayout layout;
  int64_t named_columns = 0;
  int64_t widest_row_above = 0;  // in cells that are not empty
  bool has_required = false;
};

// Drops the unnamed columns at the end, which spreadsheets add. Others are named as pandas names them.
std::vector<std::string> header_names(std::span<const std::string> cells) {
  std::vector<std::string> names;
  for (const std::string& cell : cells) names.emplace_back(trim_json_space(cell));
  while (!names.empty() && names.back().empty()) names.pop_back();
  for (size_t index = 0; index < names.size(); ++index) {
    if (names[index].empty()) names[index] = fmt::format("Unnamed: {}", index);
  }
  return names;
}

void add_header_candidates(const TableSource& source, int delimiter, std::span<const std::string> required,
                           std::vector<HeaderCandidate>& candidates) {
  CsvRecords records(source, {delimiter});
  int64_t widest = 0;
  for (int row = 0; row < max_header_row && records.next(); ++row) {
    const std::span<const std::string> cells = records.cells();
    HeaderCandidate candidate{{{delimiter}, header_names(cells), records.line(), row > 0}, 0, widest};
    candidate.layout.dialect.skips_space =
        cells.size() > 1 &&
        std::ranges::all_of(cells.subspan(1), [](const std::string& cell) { return cell.starts_with(' '); });
    if (cells.size() == 1) candidate.layout.dialect.delimiter = CsvDialect::no_delimiter;
    candidate.named_columns =
        std::ranges::count_if(cells, [](const std::string& cell) { return !trim_json_space(cell).empty(); });
    candidate.has_required = std::ranges::none_of(required, [&](const std::string& name) {
      return matching_columns(name, candidate.layout.columns).empty();
    });
    widest = std::max(widest, candidate.named_columns);
    candidates.push_back(std::move(candidate));
  }
}

// Refuses a header that may be a row of data, or a title. Either mistake would lose rows or columns.
void require_clear_header(const TableSource& source, const HeaderCandidate& header,
                          std::span<const HeaderCandidate> candidates,
                          std::span<const std::string> required) {
  if (header.widest_row_above > header.named_columns / 2) {
    throw InputError(
        "the first row of {} lacks one of the columns {}, which line {} has. If that line is the header, "
        "remove the rows above it",
        source.name, list_names(required), header.layout.header_line);
  }
  if (header.named_columns > 1 || required.empty()) return;
  for (const HeaderCandidate& other : candidates) {
    if (!other.has_required || other.named_columns == 1 ||
        other.layout.header_line > header.layout.header_line + 3)
      continue;
    throw InputError("both line {} and line {} of {} could be the header; remove the title, if one is that",
                     header.layout.header_line, other.layout.header_line, source.name);
  }
}

// Many TSV files are written without quoting, so that a cell may begin with a quotation mark.
bool has_stray_quote(const TableSource& source, CsvDialect dialect) try {
  for (CsvRecords records(source, dialect); records.next();) continue;
  return false;
} catch (const StrayQuoteError&) {
  return true;
}

class CsvReader final : public RowReader {
 public:
  CsvReader(const TableSource& source, const CsvLayout& layout)
      : name_(source.name), layout_(layout), records_(source, layout.dialect) {}

  bool next() override {
    do {
      if (!records_.next()) return false;
    } while (records_.line() <= layout_.header_line || repeats_header());
    const std::span<const std::string> cells = records_.cells();
    const size_t width = layout_.columns.size();
    if (cells.size() >= width && std::ranges::all_of(cells.subspan(width), &std::string::empty)) return true;
    throw InputError(
        "line {} of {} has {} cell{}, but its header has {}; a text with a delimiter or a line break must be "
        "in quotes",
        records_.line(), name_, cells.size(), cells.size() == 1 ? "" : "s", width);
  }

  std::string row_json() const override {
    std::string json = "{";
    for (size_t index = 0; index < layout_.columns.size(); ++index) {
      if (index > 0) json += ',';
      append_json_string(json, layout_.columns[index]);
      json += ':';
      append_json_string(json, records_.cells()[index]);
    }
    return json + '}';
  }

  std::string cell_json(std::string_view column) const override {
    const auto found = std::ranges::find(layout_.columns, column);
    if (found == layout_.columns.end()) return "null";
    std::string json;
    append_json_string(json, records_.cells()[found - layout_.columns.begin()]);
    return json;
  }

 private:
  // Files that were joined with cat have their header several times.
  bool repeats_header() const {
    const std::vector<std::string>& cells = records_.cells();
    return layout_.columns.size() > 1 && cells.size() > 1 && cells[1] == layout_.columns[1] &&
           header_names(cells) == layout_.columns;
  }

  std::string name_;
  CsvLayout layout_;
  CsvRecords records_;
};

}  // namespace

CsvLayout find_csv_layout(const TableSource& source, std::span<const std::string> required) {
  std::vector<HeaderCandidate> candidates;
  std::exception_ptr failure;
  for (const char delimiter : {',', ';', '\t', '|'}) {
    try {
      add_header_candidates(source, delimiter, required, candidates);
    } catch (const InputError&) {
      // Either the delimiter is another, or the file is damaged, which reading its rows will report.
      if (!failure) failure = std::current_exception();
    }
  }
  if (candidates.empty() && failure) std::rethrow_exception(failure);
  if (candidates.empty()) return {};
  const HeaderCandidate& header = *std::ranges::min_element(candidates, {}, [](const HeaderCandidate& each) {
    return std::tuple(!each.has_required, each.layout.header_line, -each.named_columns,
                      each.layout.dialect.delimiter == CsvDialect::no_delimiter);
  });
  CsvLayout layout = header.layout;
  if (!header.has_required) return layout;
  require_clear_header(source, header, candidates, required);
  if (layout.dialect.delimiter == '\t') layout.dialect.quotes = !has_stray_quote(source, layout.dialect);
  return layout;
}

std::unique_ptr<RowReader> open_csv(const TableSource& source, const CsvLayout& layout) {
  return std::make_unique<CsvReader>(source, layout);
}

}  // namespace infer_dist::frontend
