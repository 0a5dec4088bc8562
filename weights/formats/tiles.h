#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "core/base/range.h"
#include "core/ir/weight_source.h"
#include "weights/loader/blocks.h"

namespace infer_dist::weights {

// The height of the tiles that `convert` writes. Usual head sizes are multiples of it, so a rank's slice
// starts at a tile boundary.
constexpr int64_t standard_tile_rows = 64;

// Divides a tensor's matrix into tiles, each of which has a checksum. Tiles at the far edges are smaller.
//
// A column of tiles is a strip, and each strip is stored as a row-major matrix of its own. That suits both
// ways of sharding a weight: a range of rows is one long read in each strip, and a range of columns touches
// only its own strips.
struct TileGrid {
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t tile_rows = 1;
  int64_t tile_columns = 1;

  int64_t strips() const { return ceil_div(columns, tile_columns); }
  int64_t tiles() const { return ceil_div(rows, tile_rows) * strips(); }
  Range strip_columns(int64_t strip) const {
    return {strip * tile_columns, std::min((strip + 1) * tile_columns, columns)};
  }
  // Tiles are numbered row by row.
  int64_t tile_at(int64_t row, int64_t strip) const { return row / tile_rows * strips() + strip; }
  // Widens a range of rows to tile boundaries.
  Range whole_tiles(Range range) const {
    return {range.begin / tile_rows * tile_rows, std::min(round_up(range.end, tile_rows), rows)};
  }
};

// The tiling that `convert` uses, which depends only on the shape. Stored identities depend on it, so it must
// never change.
TileGrid standard_tiles(const TensorInfo& tensor);

// The 64-bit XXH3 hash.
uint64_t checksum_of(const void* data, int64_t bytes);
// The same hash as 16 hexadecimal digits.
std::string checksum_text(std::string_view data);

// Reads a tensor from any source, splits it into standard strips, and checksums their tiles. It reuses its
// buffers, so each thread needs its own.
class StripReader {
 public:
  // `data` holds the requested rows of one strip, densely.
  using Consumer = std::function<void(int64_t strip, std::span<const std::byte> data)>;

  // How many rows to pass to `read` at a time (a band): whole tiles, about 8 MiB in all.
  static int64_t band_rows(const TensorInfo& tensor);

  // `rows` must be whole tiles. `checksums` has an entry for each tile of the tensor, and those of `rows` are
  // filled in. `consume` may be null.
  void read(const WeightSource& source, const TensorInfo& tensor, Range rows, std::span<uint64_t> checksums,
            const Consumer& consume);

 private:
  ScratchBytes band_;
  ScratchBytes strip_;
};

}  // namespace infer_dist::weights
