#include "frontend/table/column_names.h"

#include <algorithm>

#include "core/base/format.h"
#include "frontend/protocol/misspelling.h"

namespace infer_dist::frontend {

std::vector<std::string> matching_columns(std::string_view name, std::span<const std::string> columns) {
  if (std::ranges::count(columns, name) > 0) return {std::string(name)};
  const std::string folded = fold_name(name);
  std::vector<std::string> matches;
  for (const std::string& column : columns) {
    if (!folded.empty() && fold_name(column) == folded) matches.push_back(column);
  }
  return matches;
}

std::string list_names(std::span<const std::string> names) {
  constexpr size_t most = 20;
  std::string text;
  for (const std::string& name : names.first(std::min(names.size(), most)))
    text += (text.empty() ? "" : ", ") + quote(name);
  return names.size() > most ? text + ", ..." : text;
}

}  // namespace infer_dist::frontend
