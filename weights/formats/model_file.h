#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

#include "weights/formats/documents.h"
#include "weights/formats/hdf5_file.h"
#include "weights/formats/index.h"

namespace infer_dist::weights {

// The contents of model.h5, an HDF5 checkpoint's main file. Its checksums form a chain: an attribute covers
// the index, the index covers the documents and the list of tile checksums, and that list covers the shards.
struct ModelFile {
  CheckpointIndex index;
  Documents documents;
  std::vector<uint64_t> checksums;  // one for each tile of the index
};

// Reads model.h5 and verifies all of it. The shards are not opened.
ModelFile read_model_file(const std::filesystem::path& path);

// Writes model.h5 and syncs it. The index's checksums of the documents and of `checksums` are computed here.
void write_model_file(const std::filesystem::path& path, ModelFile model);

// Sets the attributes with the format's name and version, which every file of a checkpoint has.
void mark_with_format(Hdf5File& file);
// Whether the file's `format` attribute is the one that `mark_with_format` sets. False also if the file
// cannot be read.
bool is_marked_with_format(const std::filesystem::path& path);

}  // namespace infer_dist::weights
