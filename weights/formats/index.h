#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/range.h"
#include "core/ir/weight_source.h"
#include "weights/formats/tiles.h"

namespace infer_dist::weights {

constexpr std::string_view model_file_name = "model.h5";
constexpr int max_shards = 4096;

// "shard-00001-of-00004.h5" for shard 0 of 4.
std::string shard_file_name(int shard, int shards);
bool is_shard_file_name(std::string_view name);

// The rows of a tensor that one shard holds. They are whole tiles. Each strip of a part is one HDF5 dataset,
// called a piece. tiles.h explains tiles and strips.
struct TensorPart {
  int shard = 0;
  Range rows;
};

struct IndexedTensor {
  TensorInfo info;               // the dtype means nothing when `unsupported_type` is set
  std::string unsupported_type;  // the name of a type that only a later release knows, or empty
  TileGrid grid;
  int64_t first_checksum = 0;     // its first tile's index among the checkpoint's checksums
  std::vector<TensorPart> parts;  // in row order; together they cover all rows
};

// Lists an HDF5 checkpoint's tensors and the shards that hold them. It is stored in model.h5 as JSON, whose
// fields docs/checkpoints.md describes.
struct CheckpointIndex {
  std::string identity;
  int shards = 1;
  std::map<std::string, std::string> document_checksums;  // by file name
  std::string checksum_of_checksums;                      // covers the list of all tiles' checksums
  std::vector<IndexedTensor> tensors;

  int64_t tiles() const {
    return tensors.empty() ? 0 : tensors.back().first_checksum + tensors.back().grid.tiles();
  }
};

// Splits the tensors, in order, into shards of nearly equal size. The identity and the checksums are left
// empty.
CheckpointIndex plan_index(const std::vector<TensorInfo>& tensors, int shards);

std::string serialize_index(const CheckpointIndex& index);
// Throws an InputError that says what is wrong. The caller adds the file's name.
CheckpointIndex parse_index(std::string_view text);

}  // namespace infer_dist::weights
