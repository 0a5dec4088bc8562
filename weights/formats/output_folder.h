#pragma once

#include <filesystem>
#include <optional>

#include "core/base/file.h"

namespace infer_dist {

// A checkpoint folder in the making. It is written inside a hidden sibling, `.NAME.converting`, and renamed
// when it is whole. What a killed conversion left there is removed by the next one.
class OutputFolder {
 public:
  // Throws an InputError, with nothing changed, when `output` may not be written.
  OutputFolder(const std::filesystem::path& output, const std::filesystem::path& source, bool overwrite);
  OutputFolder(const OutputFolder&) = delete;
  OutputFolder& operator=(const OutputFolder&) = delete;
  ~OutputFolder();

  // Where to write the files.
  const std::filesystem::path& staging() const { return staging_; }

  // The files must have been synced.
  void publish();

 private:
  // True when there is a checkpoint to replace, false when the place is free.
  bool check_output() const;
  void remove_leftovers() const;

  std::filesystem::path output_;
  bool overwrite_;
  std::filesystem::path work_folder_;
  std::filesystem::path staging_;
  std::optional<File> lock_;
};

}  // namespace infer_dist
