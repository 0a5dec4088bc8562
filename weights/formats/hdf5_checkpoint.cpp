#include "weights/formats/hdf5_checkpoint.h"

#include <algorithm>

#include "core/base/error.h"
#include "core/base/file.h"
#include "core/base/format.h"
#include "weights/formats/model_file.h"
#include "weights/formats/shard_reader.h"
#include "weights/loader/blocks.h"

namespace infer_dist::weights {
namespace {

class Hdf5Checkpoint final : public Checkpoint {
 public:
  Hdf5Checkpoint(const std::filesystem::path& folder, ModelFile model)
      : Checkpoint(folder, std::move(model.documents)),
        index_(std::move(model.index)),
        checksums_(std::move(model.checksums)) {
    for (const IndexedTensor& tensor : index_.tensors) {
      if (tensor.unsupported_type.empty()) {
        add_tensor(tensor.info);
      } else {
        add_unsupported_tensor(tensor.info.name, tensor.unsupported_type);
      }
    }
    require_shards();
  }

  std::string identity() const override { return index_.identity; }

 private:
  // A block of a tensor to read, and the dense, row-major buffer that receives it.
  struct Request {
    Range rows;
    Range columns;
    std::byte* data = nullptr;
  };

  std::filesystem::path shard_path(int shard) const { return path() / shard_file_name(shard, index_.shards); }

  // Checks that every shard file exists, before any time is spent on loading. A checkpoint that was only
  // partly copied is the most common kind of damage.
  void require_shards() const {
    std::vector<bool> seen(index_.shards);
    for (const IndexedTensor& tensor : index_.tensors) {
      for (const TensorPart& part : tensor.parts) {
        if (seen[part.shard]) continue;
        seen[part.shard] = true;
        try {
          require_regular_file(shard_path(part.shard));
        } catch (const InputError& error) {
          throw InputError("the shard with tensor {} is missing: {}", quote(tensor.info.name), error.what());
        }
      }
    }
  }

  void read_block(const TensorInfo& info, Range rows, Range columns, std::byte* destination) const override {
    const IndexedTensor& tensor = *std::ranges::lower_bound(
        index_.tensors, info.name, {},
        [](const IndexedTensor& candidate) -> const std::string& { return candidate.info.name; });
    const int64_t width = tensor.grid.tile_columns;
    ScratchBytes scratch;
    for (const TensorPart& part : tensor.parts) {
      if (intersect(part.rows, rows).empty()) continue;
      const File shard(shard_path(part.shard), File::Mode::read);
      for (int64_t strip = columns.begin / width; strip * width < columns.end; ++strip) {
        read_piece(shard, {&tensor, part.rows}, strip, {rows, columns, destination}, scratch);
      }
    }
  }

  // Copies the requested block's overlap with one piece. Checksums cover whole tiles, so every tile that the
  // block touches is read in full.
  void read_piece(const File& shard, const ShardEntry& entry, int64_t strip, const Request& request,
                  ScratchBytes& scratch) const {
    const TileGrid& grid = entry.tensor->grid;
    const int64_t element = size_of(entry.tensor->info.dtype);
    const Range strip_columns = grid.strip_columns(strip);
    const Range columns = intersect(strip_columns, request.columns);
    const int64_t row_bytes = strip_columns.size() * element;
    const int64_t stride = request.columns.size() * element;
    const Range tiles = grid.whole_tiles(intersect(entry.rows, request.rows));

    // A read of this size is large enough for a disk, and small enough that its data are still in the CPU's
    // cache when they are verified and copied.
    constexpr int64_t run_bytes = 1 << 20;
    const int64_t run_rows = round_up(ceil_div(run_bytes, row_bytes), grid.tile_rows);
    for (int64_t first = tiles.begin; first < tiles.end; first += run_rows) {
      const Range run{first, std::min(first + run_rows, tiles.end)};
      const Range rows = intersect(run, request.rows);
      std::byte* target = request.data + (rows.begin - request.rows.begin) * stride +
                          (columns.begin - request.columns.begin) * element;
      const bool in_place = rows == run && request.columns == strip_columns;
      std::byte* data = in_place ? target : scratch.at_least(run.size() * row_bytes);
      shards_.read(shard, entry, strip, run, data);
      verify(shard, *entry.tensor, strip, run, data);
      if (in_place) continue;
      copy_rows(data + (rows.begin - run.begin) * row_bytes + (columns.begin - strip_columns.begin) * element,
                row_bytes, target, stride, rows.size(), columns.size() * element);
    }
  }

  void verify(const File& shard, const IndexedTensor& tensor, int64_t strip, Range rows,
              const std::byte* data) const {
    const TileGrid& grid = tensor.grid;
    const Range columns = grid.strip_columns(strip);
    const int64_t row_bytes = columns.size() * size_of(tensor.info.dtype);
    for (int64_t row = rows.begin; row < rows.end; row += grid.tile_rows) {
      const int64_t end = std::min(row + grid.tile_rows, rows.end);
      const uint64_t actual = checksum_of(data + (row - rows.begin) * row_bytes, (end - row) * row_bytes);
      if (actual == checksums_[tensor.first_checksum + grid.tile_at(row, strip)]) continue;
      throw InputError(
          "{} is damaged or belongs to another checkpoint: wrong checksum in rows {} to {}, columns {} to {}",
          shard.path().string(), row, end - 1, columns.begin, columns.end - 1);
    }
  }

  CheckpointIndex index_;
  std::vector<uint64_t> checksums_;
  mutable ShardReader shards_;
};

}  // namespace

std::unique_ptr<Checkpoint> open_hdf5_checkpoint(const std::filesystem::path& model_file) {
  const std::filesystem::path folder = model_file.has_parent_path() ? model_file.parent_path() : ".";
  return std::make_unique<Hdf5Checkpoint>(folder, read_model_file(model_file));
}

}  // namespace infer_dist::weights
