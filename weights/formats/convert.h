#pragma once

#include <cstdio>
#include <filesystem>

#include "weights/formats/checkpoint.h"

namespace infer_dist::weights {

struct ConvertOptions {
  int shards = 0;          // at most 4,096; 0 makes one for every 4 GiB
  bool overwrite = false;  // may replace an HDF5 checkpoint, but never other files
  int threads = 4;
  std::FILE* progress = nullptr;  // where to print progress; null for silence
};

// Writes `source` as an HDF5 checkpoint into the folder `output`. The folder appears atomically, when it is
// complete.
void convert_checkpoint(const Checkpoint& source, const std::filesystem::path& output,
                        const ConvertOptions& options);

}  // namespace infer_dist::weights
