#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "core/base/range.h"
#include "weights/formats/hdf5_file.h"
#include "weights/formats/index.h"

namespace infer_dist::weights {

// The rows of one tensor that a shard holds.
struct ShardEntry {
  const IndexedTensor* tensor = nullptr;
  Range rows;
};

// Creates a shard with a dataset (a piece) for each strip of each entry, but writes no data. Returns the
// pieces' file offsets as [entry][strip], so that threads can write them in parallel without HDF5.
std::vector<std::vector<int64_t>> create_shard_file(const std::filesystem::path& path,
                                                    std::span<const ShardEntry> entries);

// Opens the dataset of one strip of an entry, and checks its shape.
Hdf5Dataset open_piece(const Hdf5File& shard, const ShardEntry& entry, int64_t strip);

}  // namespace infer_dist::weights
