#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace infer_dist {

// What timing a product has shown.
struct TunedGemm {
  static constexpr int32_t no_algorithm = -1;
  static constexpr int32_t no_tiling = -1;

  int32_t algorithm = 0;       // cuBLASLt's fastest, by its place in the heuristic's list
  int32_t tiling = no_tiling;  // our fastest, in large_tilings()
  float lag = 0;               // microseconds that ours takes longer; negative if it is faster

  bool operator==(const TunedGemm&) const = default;
};

// A text file with a line for each product. Nothing that is wrong with the file is an error: a line that
// cannot be read is missing, and one that cannot be written is forgotten.
class TuningCache {
 public:
  // `setting` names all else that the times depend on, and becomes the file's name. An empty folder gives no
  // file.
  TuningCache(const std::filesystem::path& folder, std::string_view setting);

  // A name has no white space. The indices are as the file has them, and may be out of range.
  std::optional<TunedGemm> find(const std::string& name) const;
  void add(const std::string& name, const TunedGemm& tuned);
  // Writes what was added, along with what other processes have written meanwhile.
  void save();

 private:
  void read();

  std::filesystem::path path_;
  std::map<std::string, TunedGemm> entries_;
  bool changed_ = false;
};

}  // namespace infer_dist
