#pragma once

#include <cstdio>
#include <filesystem>

#include "weights/formats/checkpoint.h"

namespace infer_dist {

struct ConvertOptions {
  int shards = 0;          // at most 4,096; 0 takes one for every 4 GiB
  bool overwrite = false;  // replaces an HDF5 checkpoint, and nothing else
  int threads = 4;
  std::FILE* progress = nullptr;
};

// Writes `source` as an HDF5 checkpoint in the folder `output`, which appears whole or not at all.
void convert_checkpoint(const Checkpoint& source, const std::filesystem::path& output,
                        const ConvertOptions& options);

}  // namespace infer_dist
