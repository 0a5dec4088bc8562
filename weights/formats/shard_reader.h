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

namespace infer_dist {

// Gets rows of pieces out of a checkpoint's shards, unverified. HDF5 is asked once where a piece lies; after
// that threads read it side by side with pread. Only a piece that was repacked is read through HDF5. Few
// files are open at a time, however many shards there are. Thread-safe.
class ShardReader {
 public:
  // `rows` count in the whole tensor, and lie within the entry's.
  void read(const File& shard, const ShardEntry& entry, int64_t strip, Range rows, std::byte* destination);

 private:
  using PieceKey = std::tuple<const IndexedTensor*, int64_t, int64_t>;  // tensor, first row, strip

  // Both need the mutex.
  const Hdf5File& open_shard(const std::filesystem::path& path);
  const Hdf5Dataset& open_repacked(const std::filesystem::path& path, const ShardEntry& entry, int64_t strip);

  std::mutex mutex_;
  std::map<PieceKey, std::optional<int64_t>> offsets_;  // none for a repacked piece
  // The most recently opened.
  std::deque<std::pair<std::filesystem::path, Hdf5File>> shards_;
  std::deque<std::pair<PieceKey, Hdf5Dataset>> repacked_;
};

}  // namespace infer_dist
