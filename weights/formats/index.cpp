#include "weights/formats/index.h"

#include <fnmatch.h>

#include <nlohmann/json.hpp>

#include "core/base/error.h"
#include "core/base/format.h"
#include "core/base/json.h"
#include "weights/formats/checkpoint.h"
#include "weights/loader/blocks.h"

namespace infer_dist::weights {
namespace {

// These limits keep a corrupt or hostile index from causing huge allocations. With tiles of 64 KiB (64 x 512
// in bfloat16), they still allow a checkpoint of 4 TiB.
constexpr int64_t max_tile_elements = 1 << 24;
constexpr int64_t max_index_tiles = 1 << 26;

std::vector<TensorPart> parse_parts(const JsonField& values, const TileGrid& grid, int shards) {
  std::vector<TensorPart> parts;
  int64_t row = 0;
  for (const JsonField& value : values.items()) {
    const int64_t shard = value["shard"].integer(0, max_stored_size);
    const std::vector<int64_t> rows = value["rows"].integers(0, max_stored_size);
    if (shard >= shards) throw InputError("it has a part in shard {} of {}", shard, shards);
    if (rows.size() != 2 || rows[0] != row || row % grid.tile_rows != 0 || rows[1] <= row) {
      throw InputError("its parts do not follow each other in whole tiles");
    }
    parts.push_back({static_cast<int>(shard), {row, rows[1]}});
    row = rows[1];
  }
  if (row != (grid.tiles() == 0 ? 0 : grid.rows)) throw InputError("its parts do not add up to its shape");
  return parts;
}

IndexedTensor parse_indexed_tensor(const JsonField& value, int shards) {
  IndexedTensor tensor{
      .info = {.name = value["name"].string(), .shape = value["shape"].integers(0, max_stored_size)}};
  const std::string& type = value["dtype"].string();
  if (type.empty()) throw InputError("it has no type");
  // The format stores only these dtypes. DType's other values exist for the attention library's arguments.
  const std::optional<DType> dtype = parse_dtype(type);
  if (dtype &&
      (is_float(*dtype) || dtype == DType::int32 || dtype == DType::uint8 || dtype == DType::float8_e4m3)) {
    tensor.info.dtype = *dtype;
  } else {
    tensor.unsupported_type = type;
  }
  if (!is_plausible_shape(tensor.info.shape)) throw InputError("its shape is too large");
  const std::vector<int64_t> tile = value["tile"].integers(0, max_stored_size);
  if (tile.size() != 2 || tile[0] == 0 || tile[1] == 0 || tile[0] > max_tile_elements / tile[1]) {
    throw InputError("its tiles are empty or too large");
  }
  tensor.grid = {tensor.info.rows(), tensor.info.columns(), tile[0], tile[1]};
  tensor.parts = parse_parts(value["parts"], tensor.grid, shards);
  return tensor;
}

}  // namespace

std::string shard_file_name(int shard, int shards) {
  return fmt::format("shard-{:05}-of-{:05}.h5", shard + 1, shards);
}

bool is_shard_file_name(std::string_view name) {
  return fnmatch("shard-[0-9][0-9][0-9][0-9][0-9]-of-[0-9][0-9][0-9][0-9][0-9].h5", std::string(name).c_str(),
                 0) == 0;
}

CheckpointIndex plan_index(const std::vector<TensorInfo>& tensors, int shards) {
  int64_t total = 0;
  for (const TensorInfo& tensor : tensors) total += tensor.bytes();
  const int64_t shard_bytes = ceil_div(total, shards);

  CheckpointIndex index{.shards = shards};
  // The byte offset with all tensors laid end to end. A row of tiles goes to the shard in which it starts.
  int64_t position = 0;
  for (const TensorInfo& info : tensors) {
    IndexedTensor tensor{.info = info, .grid = standard_tiles(info), .first_checksum = index.tiles()};
    const int64_t row_bytes = info.columns() * size_of(info.dtype);
    for (int64_t row = 0; row_bytes > 0 && row < info.rows();) {
      const int64_t shard = position / shard_bytes;
      const int64_t room = ceil_div((shard + 1) * shard_bytes - position, row_bytes);
      const Range rows = tensor.grid.whole_tiles({row, row + room});
      tensor.parts.push_back({static_cast<int>(shard), rows});
      position += rows.size() * row_bytes;
      row = rows.end;
    }
    index.tensors.push_back(std::move(tensor));
  }
  return index;
}

std::string serialize_index(const CheckpointIndex& index) {
  nlohmann::json root;
  root["identity"] = index.identity;
  root["shards"] = index.shards;
  root["documents"] = index.document_checksums;
  root["checksums"] = index.checksum_of_checksums;
  nlohmann::json& tensors = root["tensors"] = nlohmann::json::array();
  for (const IndexedTensor& tensor : index.tensors) {
    nlohmann::json& value = tensors.emplace_back();
    value["name"] = tensor.info.name;
    value["dtype"] = std::string(name_of(tensor.info.dtype));
    value["shape"] = tensor.info.shape;
    value["tile"] = std::vector<int64_t>{tensor.grid.tile_rows, tensor.grid.tile_columns};
    nlohmann::json& parts = value["parts"] = nlohmann::json::array();
    for (const TensorPart& part : tensor.parts) {
      nlohmann::json& entry = parts.emplace_back();
      entry["shard"] = part.shard;
      entry["rows"] = std::vector<int64_t>{part.rows.begin, part.rows.end};
    }
  }
  return root.dump();
}

CheckpointIndex parse_index(std::string_view text) {
  const nlohmann::json json = parse_json_file(text, "");
  const JsonField root(&json, "");
  const int64_t shards = root["shards"].integer(0, max_stored_size);
  if (shards < 1 || shards > max_shards) throw InputError("it has {} shards", shards);
  CheckpointIndex index{.identity = root["identity"].string(),
                        .shards = static_cast<int>(shards),
                        .checksum_of_checksums = root["checksums"].string()};
  if (index.identity.size() != 32 ||
      index.identity.find_first_not_of("0123456789abcdef") != std::string::npos) {
    throw InputError("its identity is not 32 hexadecimal digits");
  }
  const JsonField documents = root["documents"];
  for (const std::string_view name : documents.keys())
    index.document_checksums.emplace(name, documents[name].string());
  for (const JsonField& value : root["tensors"].items()) {
    const std::string& name = value["name"].string();
    try {
      if (!index.tensors.empty() && name <= index.tensors.back().info.name) {
        throw InputError("it is listed twice or out of order");
      }
      IndexedTensor tensor = parse_indexed_tensor(value, index.shards);
      tensor.first_checksum = index.tiles();
      index.tensors.push_back(std::move(tensor));
      if (index.tiles() > max_index_tiles) throw InputError("it has too many tiles");
    } catch (const InputError& error) {
      throw InputError("tensor {}: {}", quote(name), error.what());
    }
  }
  return index;
}

}  // namespace infer_dist::weights
