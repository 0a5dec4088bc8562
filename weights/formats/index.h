#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/range.h"
#include "core/ir/weight_source.h"
#include "weights/formats/tiles.h"

namespace infer_dist {

constexpr std::string_view model_file_name = "model.h5";
constexpr int max_shards = 4096;

// "shard-00001-of-00004.h5" for shard 0 of 4.
std::string shard_file_name(int shard, int shards);
bool is_shard_file_name(std::string_view name);

// The rows of a tensor that one shard holds: whole tiles, in one dataset (a piece) for each strip.
struct TensorPart {
  int shard = 0;
  Range rows;
};

struct IndexedTensor {
  TensorInfo info;               // the dtype means nothing when `unsupported_type` is set
  std::string unsupported_type;  // a type that a later release wrote
  TileGrid grid;
  int64_t first_checksum = 0;     // among those of the whole checkpoint
  std::vector<TensorPart> parts;  // in order, and all the rows between them
};

// What an HDF5 checkpoint holds and where. It is kept in model.h5 as JSON; docs/checkpoints.md has the
// fields.
struct CheckpointIndex {
  std::string identity;
  int shards = 1;
  std::map<std::string, std::string> document_checksums;  // by name
  std::string checksum_of_checksums;
  std::vector<IndexedTensor> tensors;

  int64_t tiles() const {
    return tensors.empty() ? 0 : tensors.back().first_checksum + tensors.back().grid.tiles();
  }
};

// Deals the tensors, in order, into shards of nearly equal size. Identity and checksums are left empty.
CheckpointIndex plan_index(const std::vector<TensorInfo>& tensors, int shards);

std::string serialize_index(const CheckpointIndex& index);
// The InputError says what is wrong; the caller adds where.
CheckpointIndex parse_index(std::string_view text);

}  // namespace infer_dist
