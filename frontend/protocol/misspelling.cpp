#include "frontend/protocol/misspelling.h"

#include <algorithm>
#include <cstdlib>

namespace infer_dist::frontend {
namespace {

void drop_common_prefix(std::string_view& first, std::string_view& second) {
  const auto common = std::ranges::mismatch(first, second).in1 - first.begin();
  first.remove_prefix(common);
  second.remove_prefix(common);
}

bool begins_with_swap(std::string_view first, std::string_view second) {
  return first.size() >= 2 && second.size() >= 2 && first[0] == second[1] && first[1] == second[0];
}

// Whether the edit distance is at most `edits`, where an edit inserts, deletes or replaces a letter, or swaps
// two neighbours. The recursion is only `edits` deep.
bool is_within_edits(std::string_view first, std::string_view second, int edits) {
  if (std::abs(std::ssize(first) - std::ssize(second)) > edits) return false;
  drop_common_prefix(first, second);
  if (first.empty() || second.empty()) return true;
  if (edits == 0) return false;
  const auto after = [&](size_t in_first, size_t in_second) {
    return is_within_edits(first.substr(in_first), second.substr(in_second), edits - 1);
  };
  return after(1, 1) || after(1, 0) || after(0, 1) || (begins_with_swap(first, second) && after(2, 2));
}

}  // namespace

std::string fold_name(std::string_view name) {
  std::string folded;
  for (const char letter : name) {
    if (letter == '_' || letter == '-' || letter == ' ') continue;
    folded += letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  }
  return folded;
}

bool is_misspelling(std::string_view given, std::string_view known) {
  if (known.size() > 4) return is_within_edits(given, known, known.size() > 10 ? 2 : 1);
  if (known.size() == 1) return given == known;
  drop_common_prefix(given, known);
  if (known.empty()) return given.empty() || given == "s";
  return begins_with_swap(given, known) && given.substr(2) == known.substr(2);
}

}  // namespace infer_dist::frontend
