#include "kernels/gemm/tuning/cache.h"

#include <algorithm>
#include <cctype>
#include <sstream>
#include <utility>

#include "core/base/error.h"
#include "core/base/file.h"

namespace infer_dist::kernels {

TuningCache::TuningCache(const std::filesystem::path& folder, std::string_view setting) {
  if (folder.empty()) return;
  std::string name(setting);
  std::ranges::replace_if(name, [](unsigned char letter) { return std::isalnum(letter) == 0; }, '-');
  path_ = folder / (name + ".txt");
  read();
}

std::optional<TunedGemm> TuningCache::find(const std::string& name) const {
  const auto found = entries_.find(name);
  return found == entries_.end() ? std::nullopt : std::optional(found->second);
}

void TuningCache::add(const std::string& name, const TunedGemm& tuned) {
  entries_[name] = tuned;
  changed_ = true;
}

void TuningCache::read() {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path_, ignored)) return;
  std::istringstream lines;
  try {
    lines.str(read_file(path_));
  } catch (const Error&) {
    return;
  }
  for (std::string line; std::getline(lines, line);) {
    std::istringstream words(line);
    std::string name;
    TunedGemm tuned;
    if (words >> name >> tuned.algorithm >> tuned.tiling >> tuned.lag) entries_.emplace(name, tuned);
  }
}

void TuningCache::save() {
  if (!std::exchange(changed_, false) || path_.empty()) return;
  read();
  std::string text;
  for (const auto& [name, tuned] : entries_)
    text += fmt::format("{} {} {} {:.1f}\n", name, tuned.algorithm, tuned.tiling, tuned.lag);
  std::error_code ignored;
  std::filesystem::create_directories(path_.parent_path(), ignored);
  try {
    write_file_atomically(path_, text);
  } catch (const Error&) {
    return;  // the next start will tune again
  }
}

}  // namespace infer_dist::kernels
