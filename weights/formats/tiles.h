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

namespace infer_dist {

// The height of the tiles that we write. Head sizes are multiples of it, so ranks' slices start on a tile.
constexpr int64_t standard_tile_rows = 64;

// A tensor's matrix cut into tiles, each with a checksum. Tiles at the far edges are smaller. A column of
// tiles is a strip, and is stored row-major on its own: a range of rows is then one long run in each strip,
// and a range of columns touches only its own strips.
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
  // The rows of the tiles that `range` touches.
  Range whole_tiles(Range range) const {
    return {range.begin / tile_rows * tile_rows, std::min(round_up(range.end, tile_rows), rows)};
  }
};

// Depends on the shape alone. Identities depend on it in turn, so it must not change.
TileGrid standard_tiles(const TensorInfo& tensor);

// XXH3 in 64 bits.
uint64_t checksum_of(const void* data, int64_t bytes);
// The same in 16 hexadecimal digits.
std::string checksum_text(std::string_view data);

// Reads tensors of any source strip by strip. It keeps its buffers, so use one for each thread.
class StripReader {
 public:
  // `data` holds the rows of one strip, densely.
  using Consumer = std::function<void(int64_t strip, std::span<const std::byte> data)>;

  // How many rows to read at a time: whole tiles, of about 8 MiB.
  static int64_t band_rows(const TensorInfo& tensor);

  // `rows` are whole standard tiles. Their checksums are put in their places among the tensor's `checksums`.
  void read(const WeightSource& source, const TensorInfo& tensor, Range rows, std::span<uint64_t> checksums,
            const Consumer& consume);

 private:
  ScratchBytes band_;
  ScratchBytes strip_;
};

}  // namespace infer_dist
