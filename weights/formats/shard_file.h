#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "core/base/range.h"
#include "weights/formats/hdf5_file.h"
#include "weights/formats/index.h"

namespace infer_dist {

// A tensor's part in one shard.
struct ShardEntry {
  const IndexedTensor* tensor = nullptr;
  Range rows;
};

// Creates a shard with every piece described and none written. Returns where in the file the pieces' data
// belong, as [entry][strip].
std::vector<std::vector<int64_t>> create_shard_file(const std::filesystem::path& path,
                                                    std::span<const ShardEntry> entries);

// The dataset of one strip of an entry, checked for its shape.
Hdf5Dataset open_piece(const Hdf5File& shard, const ShardEntry& entry, int64_t strip);

}  // namespace infer_dist
