#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

#include "weights/formats/documents.h"
#include "weights/formats/hdf5_file.h"
#include "weights/formats/index.h"

namespace infer_dist {

// All that model.h5 holds. Its checksums form a chain: an attribute covers the index, the index covers the
// documents and the tiles' checksums, and those cover the shards.
struct ModelFile {
  CheckpointIndex index;
  Documents documents;
  std::vector<uint64_t> checksums;  // [index.tiles()]
};

// Verifies everything in the file. The shards are not touched.
ModelFile read_model_file(const std::filesystem::path& path);

// Fills in the index's checksums of the rest. The file is synced.
void write_model_file(const std::filesystem::path& path, ModelFile model);

// Every file of a checkpoint names the format and its version.
void mark_with_format(Hdf5File& file);
// False as well for a file that cannot be read.
bool is_marked_with_format(const std::filesystem::path& path);

}  // namespace infer_dist
