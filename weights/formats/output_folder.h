#pragma once

#include <filesystem>
#include <optional>

#include "core/base/file.h"

namespace infer_dist::weights {

// Creates a checkpoint's folder atomically. The files are written inside a hidden sibling,
// `.NAME.converting`, and renamed into place when they are complete. If a conversion is killed, the next one
// removes what it left there.
class OutputFolder {
 public:
  // Throws an InputError, without changing anything, if `output` may not be written.
  OutputFolder(const std::filesystem::path& output, const std::filesystem::path& source, bool overwrite);
  OutputFolder(const OutputFolder&) = delete;
  OutputFolder& operator=(const OutputFolder&) = delete;
  ~OutputFolder();

  // Where to write the files.
  const std::filesystem::path& staging() const { return staging_; }

  // Renames the staging folder to `output`. Its files must have been synced.
  void publish();

 private:
  // Returns whether there is a checkpoint to replace. Throws if something is there that may not be replaced.
  bool check_output() const;
  void remove_leftovers() const;

  std::filesystem::path output_;
  bool overwrite_;
  std::filesystem::path work_folder_;
  std::filesystem::path staging_;
  std::optional<File> lock_;
};

}  // namespace infer_dist::weights
