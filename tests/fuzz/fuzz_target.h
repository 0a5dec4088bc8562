#pragma once

#include <algorithm>
#include <filesystem>
#include <functional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/error.h"
#include "core/base/file.h"

namespace infer_dist {

// What `<name>_fuzz_target()` returns. It is called once, from the repository's root.
struct FuzzTarget {
  std::vector<std::string> seeds;  // `run` must accept each
  // Refuses an input by throwing InputError. Any other exception is a finding.
  std::function<void(std::string_view)> run;

  void run_or_refuse(std::string_view input) const {
    try {
      run(input);
    } catch (const InputError&) {
      return;
    }
  }
};

// States what must hold for any input.
inline void require_property(bool holds, const char* property) {
  if (!holds) throw std::logic_error(std::string("it is not true that ") + property);
}

// The contents of a folder's files with that extension, such as ".json", in the order of their names.
inline std::vector<std::string> read_seeds(const std::filesystem::path& folder, std::string_view extension) {
  std::vector<std::string> seeds;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
    if (entry.path().string().ends_with(extension)) seeds.push_back(entry.path().string());
  }
  std::ranges::sort(seeds);
  for (std::string& seed : seeds) seed = read_file(seed);
  return seeds;
}

}  // namespace infer_dist
