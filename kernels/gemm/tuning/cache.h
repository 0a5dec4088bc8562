#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace infer_dist::kernels {

// The result of tuning one GEMM shape.
struct TunedGemm {
  static constexpr int32_t no_algorithm = -1;
  static constexpr int32_t no_tiling = -1;

  int32_t algorithm = 0;       // cuBLASLt's fastest, as an index into its heuristic's list
  int32_t tiling = no_tiling;  // our fastest, as an index into large_tilings()
  float lag = 0;               // our time minus cuBLASLt's, in microseconds

  bool operator==(const TunedGemm&) const = default;
};

// Tuning results on disk, as a text file with a line for each GEMM shape. Problems with the file are never
// errors: an unreadable line is a cache miss, and a failed write is ignored.
class TuningCache {
 public:
  // `setting` describes everything else that the times depend on, such as the GPU, and becomes the file's
  // name. With an empty `folder`, results are kept in memory only.
  TuningCache(const std::filesystem::path& folder, std::string_view setting);

  // `name` must have no white space. The indices come from the file unchecked, so they may be out of range.
  std::optional<TunedGemm> find(const std::string& name) const;
  void add(const std::string& name, const TunedGemm& tuned);
  // Writes the new entries, merged with those that other processes have written in the meantime.
  void save();

 private:
  void read();

  std::filesystem::path path_;
  std::map<std::string, TunedGemm> entries_;
  bool changed_ = false;
};

}  // namespace infer_dist::kernels
