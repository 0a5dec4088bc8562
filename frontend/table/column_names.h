#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

// Matches the names that a template or a flag uses with a table's columns.

namespace infer_dist::frontend {

// The columns that `name` may mean: the one that has exactly that name, or else all that differ from it only
// in case, spaces, dashes and underscores. So review_text finds "Review Text".
std::vector<std::string> matching_columns(std::string_view name, std::span<const std::string> columns);

// The first few names in quotes, for a message.
std::string list_names(std::span<const std::string> names);

}  // namespace infer_dist::frontend
