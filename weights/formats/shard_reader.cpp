#include "weights/formats/shard_reader.h"

namespace infer_dist::weights {
namespace {

template <typename Key, typename Value, typename Open>
const Value& find_or_open(std::deque<std::pair<Key, Value>>& recent, size_t capacity, const Key& key,
                          const Open& open) {
  for (const auto& [known, value] : recent) {
    if (known == key) return value;
  }
  if (recent.size() == capacity) recent.pop_front();
  return recent.emplace_back(key, open()).second;
}

}  // namespace

const Hdf5File& ShardReader::open_shard(const std::filesystem::path& path) {
  constexpr size_t capacity = 4;
  return find_or_open(shards_, capacity, path, [&] { return Hdf5File::open(path); });
}

const Hdf5Dataset& ShardReader::open_repacked(const std::filesystem::path& path, const ShardEntry& entry,
                                              int64_t strip) {
  // Enough for all strips of a tensor, so that each keeps its last decompressed chunk between reads.
  constexpr size_t capacity = 24;
  return find_or_open(repacked_, capacity, PieceKey{entry.tensor, entry.rows.begin, strip},
                      [&] { return open_piece(open_shard(path), entry, strip); });
}

void ShardReader::read(const File& shard, const ShardEntry& entry, int64_t strip, Range rows,
                       std::byte* destination) {
  const Range own{rows.begin - entry.rows.begin, rows.end - entry.rows.begin};
  const PieceKey key{entry.tensor, entry.rows.begin, strip};
  std::unique_lock lock(mutex_);
  if (!offsets_.contains(key))
    offsets_.emplace(key, open_piece(open_shard(shard.path()), entry, strip).offset());
  const std::optional<int64_t> offset = offsets_.at(key);
  if (!offset) {
    open_repacked(shard.path(), entry, strip).read(own, destination);
    return;
  }
  lock.unlock();
  const int64_t row_bytes =
      entry.tensor->grid.strip_columns(strip).size() * size_of(entry.tensor->info.dtype);
  shard.read_at(*offset + own.begin * row_bytes, destination, own.size() * row_bytes);
}

}  // namespace infer_dist::weights
