#include "launcher/table_flags.h"

#include <array>
#include <utility>

#include "core/base/error.h"

namespace infer_dist::launcher {
namespace {

// The flags that take free text, each with its member of `options`.
auto text_flags_of(auto& options) {
  return std::array{
      std::pair{std::string_view("--template="), &options.reading.table.row_template},
      std::pair{std::string_view("--id-column="), &options.reading.table.id_column},
      std::pair{std::string_view("--system="), &options.config.requests.defaults.system},
      std::pair{std::string_view("--request-defaults="), &options.config.requests.defaults.request_defaults}};
}

}  // namespace

void add_table_flags(CLI::App& app, Options& options) {
  const std::string group = "Tables, and defaults for requests";
  const auto add_text = [&](const std::string& name, const std::string& type, const std::string& help) {
    app.add_option(name)->description(help)->type_name(type)->group(group);
  };
  add_text("--template", "TEXT",
           "Jinja over a row's columns, or @FILE. The inputs are then tables: Parquet, Arrow, CSV, TSV or "
           "JSON Lines");
  app.add_flag("--no-chat", options.reading.table.no_chat,
               "The template gives a plain prompt, not a user's message")
      ->group(group);
  add_text("--id-column", "TEXT", "The column of the rows' ids, from which their seeds derive");
  add_text("--system", "TEXT", "A system message for chats that have none");
  add_text("--request-defaults", "JSON", "Request fields, for requests that do not give them");
  app.add_option("--limit", options.reading.limit,
                 "Only the first N requests; a later run can go on from there")
      ->group(group);
}

void read_table_flags(std::span<const std::string> words, Options& options) {
  // These texts bypass CLI11, which would take brackets and backslashes in them for its own syntax.
  for (const std::string& word : words) {
    for (const auto& [prefix, value] : text_flags_of(options)) {
      if (!word.starts_with(prefix)) continue;
      if (!value->empty()) throw InputError("{} can be given only once", prefix.substr(0, prefix.size() - 1));
      *value = word.substr(prefix.size());
    }
  }
  const auto& [row_template, no_chat, id_column] = options.reading.table;
  if (options.reading.limit < 1) throw InputError("--limit must be at least 1");
  if (row_template.empty() && (no_chat || !id_column.empty()))
    throw InputError("{} is for tables, and needs --template", no_chat ? "--no-chat" : "--id-column");
  if (!row_template.empty() && options.inputs.empty())
    throw InputError("--template needs a table: give -i FILE");
  if (options.prompt && !options.chat && !options.config.requests.defaults.system.empty())
    throw InputError("--system applies to --prompt only with --chat");
  if (options.prompt && !options.config.requests.defaults.request_defaults.empty())
    throw InputError("--request-defaults is for -i, since --prompt shows only the text of one sample");
}

}  // namespace infer_dist::launcher
