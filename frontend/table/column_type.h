#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

// Types and values for the Parquet columns that are made from JSON: those of results, and of text inputs.

namespace infer_dist::frontend {

struct ColumnType {
  enum class Kind {
    unknown,  // only nulls have been seen; stored as a string column
    boolean,
    integer,
    real,
    string,
    list,    // `children` holds the items' type
    object,  // `children` holds the members' types
    json,    // values that no one type fits; stored as their JSON text
  };

  std::string name;
  Kind kind = Kind::unknown;
  std::vector<ColumnType> children;
  bool has_long_integer = false;  // one that a double would round
};

// A value of a ColumnType. An object is the list of its members' values, in the order of the type's children.
struct Cell {
  std::variant<std::monostate, bool, int64_t, double, std::string, std::vector<Cell>> value;
};

// Widens `type` until it also fits the value of `json`. Throws InputError if that is not JSON.
void widen_type(ColumnType& type, std::string_view json);

// Throws InputError if the value of `json` does not fit the type.
Cell to_cell(std::string_view json, const ColumnType& type);

}  // namespace infer_dist::frontend
