#include "frontend/table/row_template.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/base/file.h"
#include "core/base/format.h"
#include "frontend/protocol/fields.h"
#include "frontend/protocol/json_text.h"
#include "frontend/protocol/request_limits.h"
#include "frontend/protocol/request_line.h"
#include "frontend/table/column_names.h"
#include "text/jinja/error.h"
#include "text/jinja/json.h"
#include "text/tokenizer/tokenizer.h"
#include "text/utf8.h"

namespace infer_dist::frontend {
namespace {

constexpr std::string_view row_variable = "row";

text::jinja::Template parse_row_template(const std::string& flag) try {
  std::string source = flag.starts_with('@') ? read_file(flag.substr(1)) : flag;
  if (source.starts_with(text::byte_order_mark)) source.erase(0, text::byte_order_mark.size());
  return text::jinja::Template(source);
} catch (const InputError& error) {
  throw InputError("--template: {}", error.what());
}

// Marks all strings in a value as data, so that the rendered text shows where they have gone.
void mark_as_data(text::jinja::Arena& arena, text::jinja::Value value) {
  const text::jinja::Arena::DepthGuard guard(arena);
  if (value.is(text::jinja::Kind::string)) arena.mark(value.text(), 0);
  if (!value.is(text::jinja::Kind::list, text::jinja::Kind::dict)) return;
  for (const text::jinja::Value item : value.items()) mark_as_data(arena, item);
}

std::string id_member(const RowReader& row, const std::string& column) {
  if (column.empty()) return {};
  const std::string id = row.cell_json(column);
  if (id == "null" || id == R"("")") throw InputError("the id column {} is empty", quote(column));
  return fmt::format(R"("custom_id":{},)", id);
}

}  // namespace

std::vector<std::string> ColumnBinding::columns() const {
  std::vector<std::string> names;
  if (whole_row) return names;
  for (const auto& [variable, column] : variables) names.push_back(column);
  if (!id.empty()) names.push_back(id);
  return names;
}

RowTemplate::RowTemplate(const TableFlags& flags, const ModelContext& model)
    : model_(model),
      template_(parse_row_template(flags.row_template)),
      id_column_(flags.id_column),
      chat_(!flags.no_chat && model.chat.chat_template != nullptr) {
  if (model.tokenizer == nullptr)
    throw InputError("--template needs a tokenizer, and the model has none. {}", tokenizer_file_advice);
  // A chat model would answer plain prompts, but badly. So a template that cannot be used is not passed over.
  if (!chat_ && !flags.no_chat && !model.chat.refusal.starts_with(ChatContext().refusal))
    throw InputError("{}. With --no-chat, the rows are plain prompts", model.chat.refusal);
  if (!chat_ && !model.defaults.system.empty()) {
    throw InputError(
        "--system is for chats, but the rows are plain prompts, since {}; put its text into --template",
        flags.no_chat ? "--no-chat is given" : "the model has no chat template");
  }
  if (template_.reads("strftime_now"))
    throw InputError(
        "--template cannot use strftime_now, since a row must give the same prompt in every run");

  for (const auto& [name, is_input] : template_.variables()) {
    variables_.push_back(name);
    if (is_input && name != row_variable) required_.push_back(name);
  }
  if (variables_.empty()) {
    throw InputError("--template reads no column. Write one as {}, or give a file as @FILE", "{{ name }}");
  }
  if (!id_column_.empty()) required_.push_back(id_column_);
  for (int32_t token = 0; !chat_ && token < model.tokenizer->size(); ++token) {
    if (model.tokenizer->is_special(token)) special_tokens_.push_back(model.tokenizer->token_bytes(token));
  }
}

ColumnBinding RowTemplate::bind(const std::vector<std::string>& columns, const std::string& file) const {
  const auto find = [&](const std::string& name, std::string_view flag) {
    const std::vector<std::string> matches = matching_columns(name, columns);
    if (matches.size() == 1) return matches.front();
    if (!matches.empty())
      throw InputError("{} names {}, which in {} could be any of {}", flag, quote(name), file,
                       list_names(matches));
    throw InputError("{} has no column {}, which {} names; its columns are {}", file, quote(name), flag,
                     list_names(columns));
  };
  ColumnBinding binding;
  for (const std::string& name : variables_) {
    if (name == row_variable && std::ranges::count(columns, name) == 0) {
      binding.whole_row = true;
    } else if (std::ranges::count(required_, name) > 0 || matching_columns(name, columns).size() == 1) {
      binding.variables[name] = find(name, "--template");
    }
  }
  if (!binding.whole_row && binding.variables.empty())
    throw InputError("--template reads none of the columns of {}, which are {}", file, list_names(columns));
  for (const std::string& key : template_.keys_of(row_variable)) {
    if (!binding.whole_row || std::ranges::count(columns, key) > 0) continue;
    throw InputError("{} has no column {}, which --template names; its columns are {}", file, quote(key),
                     list_names(columns));
  }
  if (!id_column_.empty()) binding.id = find(id_column_, "--id-column");
  return binding;
}

text::jinja::Text RowTemplate::render(const RowReader& row, const ColumnBinding& binding) const {
  text::jinja::Arena arena({.prints_missing = false});
  std::vector<text::jinja::Value> values;
  std::vector<std::string> nulls;
  const auto add = [&](std::string_view name, const std::string& json) {
    const std::optional<text::jinja::Value> value = text::jinja::read_json(arena, json);
    if (!value) throw InputError("the column {} is not valid JSON", quote(name));
    if (!chat_) mark_as_data(arena, *value);
    values.insert(values.end(), {text::jinja::Value::string(name), *value});
    return *value;
  };
  for (const auto& [variable, column] : binding.variables) {
    if (add(variable, row.cell_json(column)).is(text::jinja::Kind::none)) nulls.push_back(column);
  }
  if (binding.whole_row) add(row_variable, row.row_json());
  try {
    return template_.render(arena, values, 0);
  } catch (const text::jinja::TemplateError& error) {
    if (nulls.empty()) throw;
    throw InputError("{}. This row has no value for {}", error.what(), list_names(nulls));
  }
}

// A plain prompt's special tokens are parsed wherever they stand. If a value spells one, the prompt is
// therefore given as token ids, in which that value has stayed text.
void RowTemplate::append_prompt(std::string& line, const text::jinja::Text& prompt) const {
  const auto occurs = [&](const std::string& token) { return prompt.bytes.find(token) != std::string::npos; };
  if (std::ranges::none_of(special_tokens_, occurs)) return append_json_string(line, prompt.bytes);
  bool in_value = false;
  text::UntrustedRanges data{.stays_text = [&](size_t /*range*/, std::string_view /*token*/, bool special) {
    in_value = in_value || special;
    return special;
  }};
  for (const text::jinja::Span& span : prompt.spans) data.ranges.push_back({span.begin, span.end});
  const bool add_special_tokens =
      Field::of(model_.defaults.fields.object(), "add_special_tokens").boolean_or(true);
  const std::vector<int32_t> ids = model_.tokenizer->encode(prompt.bytes, add_special_tokens, data);
  if (!in_value) return append_json_string(line, prompt.bytes);
  append_json_list(line, ids.size(), [&](size_t at) { append_json_integer(line, ids[at]); });
}

std::string RowTemplate::request_line(const RowReader& row, const ColumnBinding& binding) const {
  std::string line = "{";
  try {
    line += id_member(row, binding.id);
    const text::jinja::Text prompt = render(row, binding);
    if (chat_) {
      line += R"("messages":[{"role":"user","content":)";
      append_json_string(line, prompt.bytes);
      line += "}]";
    } else {
      line += R"("prompt":)";
      append_prompt(line, prompt);
    }
    if (std::ssize(line) >= max_line_bytes)
      throw InputError("the row's request is longer than {}", format_bytes(max_line_bytes));
  } catch (const InputError& error) {
    line = fmt::format(R"({{"{}":)", row_error_member);
    append_json_string(line, error.what());
  }
  return line + '}';
}

}  // namespace infer_dist::frontend
