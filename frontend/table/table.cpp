#include "frontend/table/table.h"

#include <algorithm>
#include <set>

#include "core/base/error.h"
#include "core/base/format.h"
#include "frontend/io/byte_stream.h"
#include "frontend/io/replace_file.h"
#include "frontend/protocol/hash.h"
#include "frontend/protocol/json_text.h"
#include "frontend/protocol/log_line.h"
#include "frontend/table/json_rows.h"
#include "frontend/table/table_format.h"

namespace infer_dist::frontend {
namespace {

void require_distinct_columns(std::vector<std::string> columns, const std::string& file) {
  std::ranges::sort(columns);
  if (const auto twice = std::ranges::adjacent_find(columns); twice != columns.end())
    throw InputError("{} has two columns named {}", file, quote(*twice));
}

// A row of empty texts, from which a CSV's columns get their type.
std::string row_of_texts(const std::vector<std::string>& columns) {
  std::string json = "{";
  for (const std::string& column : columns) {
    if (json.size() > 1) json += ',';
    append_json_string(json, column);
    json += R"(:"")";
  }
  return json + '}';
}

bool has_mixed_values(const ColumnType& type) {
  return type.kind == ColumnType::Kind::json || std::ranges::any_of(type.children, has_mixed_values);
}

// Tries the output's columns now, since otherwise a type that Parquet cannot store would show only at the
// end.
void check_parquet_layout(const ParquetLayout& layout, const InputOptions& options) {
  const File nowhere("/dev/null", File::Mode::update);
  arrow_module(options.output.string()).create(nowhere.descriptor(), options.output, layout)->finish();
  for (const ColumnType& column : layout.text_inputs.children) {
    if (!has_mixed_values(column)) continue;
    log_line(options.log,
             fmt::format("warning: no one type fits the column {}, so the output has JSON text in it",
                         quote(column.name)));
  }
}

}  // namespace

std::unique_ptr<RowReader> TableFile::open(std::span<const std::string> wanted) const {
  if (arrow) return arrow_module(source.name).open(*arrow, wanted);
  return csv ? open_csv(source, *csv) : open_json_rows(source);
}

Table::Table(std::span<const std::filesystem::path> paths, const InputOptions& options)
    : template_(options.table, *options.model) {
  std::set<std::string> all_columns;
  for (const std::filesystem::path& path : paths) {
    TableFile& file = files_.emplace_back(TableFile{make_rereadable(path, options.output)});
    const std::vector<std::string> columns = read_columns(file, options);
    require_distinct_columns(columns, file.source.name);
    if (!columns.empty() || file.open()->next()) {
      file.binding = template_.bind(columns, file.source.name);
    } else {
      log_line(options.log, fmt::format("warning: {} is empty", file.source.name));
    }
    all_columns.insert(columns.begin(), columns.end());
  }
  layout_.result = result_columns_.emplace(*options.model, all_columns).type();
  if (names_parquet(options.output)) check_parquet_layout(layout_, options);
  log_line(options.log, template_.makes_chats() ? "each row becomes a user's message in a chat"
                                                : "each row becomes a plain prompt");
}

TableSource Table::make_rereadable(const std::filesystem::path& path, const std::filesystem::path& output) {
  if (std::error_code unknown; path != "-" && std::filesystem::is_regular_file(path, unknown)) {
    const auto modified = std::filesystem::last_write_time(path).time_since_epoch().count();
    stamp_ = hash_text(
        stable_hash(fmt::format("{} {} {}", stamp_, std::filesystem::file_size(path), modified), 0));
    return {path, path};
  }
  const std::string name = path == "-" ? "standard input" : path.string();
  const std::optional<File> pipe = path == "-" ? std::nullopt : std::optional(File(path, File::Mode::read));
  const File& copy = pipe_copies_.emplace_back(
      make_scratch_file(output.empty() ? std::filesystem::temp_directory_path() / "infer_dist" : output));
  ByteStream stream(pipe ? pipe->descriptor() : 0, true, name);
  int64_t size = 0;
  for (std::string_view bytes; !(bytes = stream.read_stored()).empty(); size += std::ssize(bytes))
    copy.write_at(size, bytes.data(), std::ssize(bytes));
  pipe_end_ = stream.pipe_end();
  stamp_ = hash_text(stable_hash(stamp_, hash_contents(copy)));
  // The copy has no name. This path opens it again, with a position of its own.
  return {fmt::format("/proc/self/fd/{}", copy.descriptor()), name};
}

std::vector<std::string> Table::read_columns(TableFile& file, const InputOptions& options) {
  const TableSource& source = file.source;
  if (const auto format = find_arrow_format(source)) {
    layout_.arrow_inputs.push_back(file.arrow.emplace(ArrowSource{source, *format}));
    std::vector<std::string> names;
    std::vector<std::string> binary;
    for (const ArrowColumn& column : arrow_module(source.name).columns(*file.arrow)) {
      names.push_back(column.name);
      if (column.is_binary) binary.push_back(column.name);
    }
    for (const auto& [variable, column] : template_.bind(names, source.name).variables) {
      if (std::ranges::count(binary, column) > 0)
        throw InputError("the column {} of {} holds bytes; cast it to string for --template", quote(column),
                         source.name);
    }
    return names;
  }
  if (is_json_table(source)) return survey_json_rows(source, options.limit, layout_.text_inputs);

  const CsvLayout& csv = file.csv.emplace(find_csv_layout(source, template_.required_columns()));
  widen_type(layout_.text_inputs, row_of_texts(csv.columns));
  if (csv.has_title)
    log_line(options.log, fmt::format("the header of {} is on line {}; the text above it is skipped",
                                      source.name, csv.header_line));
  if (!csv.dialect.quotes)
    log_line(options.log,
             fmt::format("{} does not quote its cells, so its quotation marks stay text", source.name));
  return csv.columns;
}

LineReader::TextSource Table::request_lines(const TableFile& file) const {
  return [this, &file, rows = std::shared_ptr(file.open(file.binding.columns()))] {
    if (!rows->next()) return std::string();
    return std::string(rows->blank_lines_before(), '\n') + template_.request_line(*rows, file.binding) + '\n';
  };
}

}  // namespace infer_dist::frontend
