#include "weights/formats/shard_file.h"

#include <array>

#include "core/base/error.h"
#include "weights/formats/model_file.h"

namespace infer_dist::weights {
namespace {

DType stored_type_of(DType dtype) {
  switch (dtype) {
    case DType::float32: return DType::float32;
    case DType::float16: return DType::float16;
    case DType::bfloat16: return DType::uint16;
    case DType::int32: return DType::int32;
    case DType::float8_e4m3:
    case DType::uint8: return DType::uint8;
    default: throw Error("a checkpoint cannot hold {}", name_of(dtype));
  }
}

std::string piece_name(const ShardEntry& entry, int64_t strip) {
  return fmt::format("{}/{}_{}", escape_hdf5_name(entry.tensor->info.name), entry.rows.begin,
                     entry.tensor->grid.strip_columns(strip).begin);
}

std::vector<int64_t> piece_shape(const ShardEntry& entry, int64_t strip) {
  return {entry.rows.size(), entry.tensor->grid.strip_columns(strip).size()};
}

int64_t create_piece(Hdf5File& file, const ShardEntry& entry, int64_t strip) {
  const TensorInfo& info = entry.tensor->info;
  Hdf5Dataset piece =
      file.create_dataset(piece_name(entry, strip), stored_type_of(info.dtype), piece_shape(entry, strip));
  piece.set_attribute("dtype", name_of(info.dtype));
  piece.set_attribute("global_shape", info.shape);
  piece.set_attribute("offset", std::array{entry.rows.begin, entry.tensor->grid.strip_columns(strip).begin});
  const std::optional<int64_t> offset = piece.offset();
  if (!offset) throw Error("HDF5 gave dataset {} no place in its file", piece_name(entry, strip));
  return *offset;
}

}  // namespace

std::vector<std::vector<int64_t>> create_shard_file(const std::filesystem::path& path,
                                                    std::span<const ShardEntry> entries) {
  constexpr int64_t header_bytes = 400;  // roughly the metadata of one group or dataset
  int64_t objects = 1;
  for (const ShardEntry& entry : entries) objects += 1 + entry.tensor->grid.strips();
  Hdf5File file = Hdf5File::create(path, objects * header_bytes);
  mark_with_format(file);
  std::vector<std::vector<int64_t>> offsets;
  for (const ShardEntry& entry : entries) {
    std::vector<int64_t>& strips = offsets.emplace_back(entry.tensor->grid.strips());
    for (int64_t strip = 0; strip < std::ssize(strips); ++strip)
      strips[strip] = create_piece(file, entry, strip);
  }
  file.close();
  return offsets;
}

Hdf5Dataset open_piece(const Hdf5File& shard, const ShardEntry& entry, int64_t strip) {
  Hdf5Dataset piece = shard.open_dataset(piece_name(entry, strip), stored_type_of(entry.tensor->info.dtype));
  piece.require_shape(piece_shape(entry, strip));
  return piece;
}

}  // namespace infer_dist::weights
