#include "frontend/job/ignored_fields.h"

#include "core/base/format.h"
#include "text/utf8.h"

namespace infer_dist::frontend {

std::vector<std::string> IgnoredFields::note(const RequestLine& line) {
  constexpr size_t max_name_bytes = 200;
  std::vector<std::string> warnings;
  const std::lock_guard lock(mutex_);
  if (names_.size() == max_names) return warnings;
  for (const std::string& name : line.unknown_fields()) {
    if (!names_.insert(text::repair_utf8(std::string_view(name).substr(0, max_name_bytes))).second) continue;
    warnings.push_back(
        fmt::format("ignoring the field {}, first seen on line {}", quote(name), line.label().line));
    if (names_.size() < max_names) continue;
    warnings.emplace_back("further ignored fields are not named");
    break;
  }
  return warnings;
}

std::set<std::string> IgnoredFields::names() const {
  const std::lock_guard lock(mutex_);
  return names_;
}

}  // namespace infer_dist::frontend
