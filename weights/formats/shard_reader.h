#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <filesystem>
#include <map>
#include <mutex>
#include <optional>
#include <tuple>

#include "core/base/file.h"
#include "weights/formats/hdf5_file.h"
#include "weights/formats/shard_file.h"

namespace infer_dist::weights {

// Reads rows from a checkpoint's shards, without verifying them. Thread-safe.
//
// HDF5 serialises all calls, so it is asked only once for each piece's file offset. Threads then read in
// parallel with pread. A piece that h5repack has chunked or compressed has no such offset, and is read
// through HDF5. Only a few files are open at a time, however many shards there are.
class ShardReader {
 public:
  // `rows` are numbered within the whole tensor, and must lie inside `entry.rows`.
  void read(const File& shard, const ShardEntry& entry, int64_t strip, Range rows, std::byte* destination);

 private:
  using PieceKey = std::tuple<const IndexedTensor*, int64_t, int64_t>;  // tensor, first row, strip

  // The caller of these two must hold the mutex.
  const Hdf5File& open_shard(const std::filesystem::path& path);
  const Hdf5Dataset& open_repacked(const std::filesystem::path& path, const ShardEntry& entry, int64_t strip);

  std::mutex mutex_;
  std::map<PieceKey, std::optional<int64_t>> offsets_;  // unset for a repacked piece
  // Small caches of the files and datasets that were opened last.
  std::deque<std::pair<std::filesystem::path, Hdf5File>> shards_;
  std::deque<std::pair<PieceKey, Hdf5Dataset>> repacked_;
};

}  // namespace infer_dist::weights
