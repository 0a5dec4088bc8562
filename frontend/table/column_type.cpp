#include "frontend/table/column_type.h"

#include <algorithm>
#include <optional>

#include "core/base/error.h"
#include "core/base/format.h"
#include "text/jinja/json.h"

namespace infer_dist::frontend {
namespace {

using ColumnKind = ColumnType::Kind;

// An object with more members than this has data for its keys, and would make a column of each.
constexpr size_t max_nested_members = 256;
constexpr size_t max_table_columns = 4096;
constexpr int64_t max_exact_integer = int64_t{1} << 53;

ColumnKind column_kind_of(text::jinja::Value value) {
  switch (value.kind()) {
    case text::jinja::Kind::none: return ColumnKind::unknown;
    case text::jinja::Kind::boolean: return ColumnKind::boolean;
    case text::jinja::Kind::integer: return ColumnKind::integer;
    case text::jinja::Kind::real: return ColumnKind::real;
    case text::jinja::Kind::string: return ColumnKind::string;
    case text::jinja::Kind::list: return ColumnKind::list;
    case text::jinja::Kind::dict: return ColumnKind::object;
    default: return ColumnKind::json;
  }
}

ColumnKind common_kind(ColumnKind first, ColumnKind second) {
  if (first == second || second == ColumnKind::unknown) return first;
  if (first == ColumnKind::unknown) return second;
  const auto is_number = [](ColumnKind kind) {
    return kind == ColumnKind::integer || kind == ColumnKind::real;
  };
  return is_number(first) && is_number(second) ? ColumnKind::real : ColumnKind::json;
}

void widen_to_value(ColumnType& type, text::jinja::Value value, size_t max_members) {
  const ColumnKind kind = column_kind_of(value);
  type.kind = common_kind(type.kind, kind);
  if (kind == ColumnKind::integer &&
      (value.as_integer() > max_exact_integer || value.as_integer() < -max_exact_integer))
    type.has_long_integer = true;
  if (type.kind == ColumnKind::real && type.has_long_integer) type.kind = ColumnKind::json;
  if (type.kind != kind) return;
  if (kind == ColumnKind::list) {
    type.children.resize(1);
    for (const text::jinja::Value item : value.items())
      widen_to_value(type.children[0], item, max_nested_members);
  } else if (kind == ColumnKind::object) {
    for (size_t at = 0; at < value.items().size(); at += 2) {
      const std::string_view key = value.items()[at].text();
      auto member = std::ranges::find(type.children, key, &ColumnType::name);
      if (member == type.children.end()) member = type.children.insert(member, {std::string(key)});
      widen_to_value(*member, value.items()[at + 1], max_nested_members);
      if (type.children.size() <= max_members) continue;
      type.kind = ColumnKind::json;
      return;
    }
  }
}

Cell value_to_cell(text::jinja::Arena& arena, text::jinja::Value value, const ColumnType& type) {
  if (value.is(text::jinja::Kind::none)) return {};
  if (common_kind(type.kind, column_kind_of(value)) != type.kind)
    throw InputError("the column {} has a value of another type than when the job began", quote(type.name));
  std::vector<Cell> cells;
  switch (type.kind) {
    case ColumnKind::boolean: return {value.is_true()};
    case ColumnKind::integer: return {value.as_integer()};
    case ColumnKind::real: return {value.as_real()};
    case ColumnKind::string: return {std::string(value.text())};
    case ColumnKind::list:
      for (const text::jinja::Value item : value.items())
        cells.push_back(value_to_cell(arena, item, type.children[0]));
      return {std::move(cells)};
    case ColumnKind::object:
      // Parquet has no struct without fields, so a column of empty objects is stored as JSON text.
      if (type.children.empty()) break;
      for (const ColumnType& member : type.children)
        cells.push_back(value_to_cell(arena, text::jinja::member_of(arena, value, member.name), member));
      return {std::move(cells)};
    default: break;
  }
  return {std::string(text::jinja::to_json(arena, value).text())};
}

text::jinja::Value read_column_value(text::jinja::Arena& arena, std::string_view json) {
  const std::optional<text::jinja::Value> value = text::jinja::read_json(arena, json);
  if (!value) throw InputError("it is not valid JSON");
  return *value;
}

}  // namespace

void widen_type(ColumnType& type, std::string_view json) {
  text::jinja::Arena arena;
  widen_to_value(type, read_column_value(arena, json), max_table_columns);
  if (type.children.size() > max_table_columns)
    throw InputError("the table has more than {} columns", max_table_columns);
}

Cell to_cell(std::string_view json, const ColumnType& type) {
  text::jinja::Arena arena;
  return value_to_cell(arena, read_column_value(arena, json), type);
}

}  // namespace infer_dist::frontend
