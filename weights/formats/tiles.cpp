#include "weights/formats/tiles.h"

#include <fmt/core.h>
#include <xxhash.h>

#include <bit>

namespace infer_dist::weights {

static_assert(std::endian::native == std::endian::little, "files are read and checksummed as they are");

namespace {

constexpr int64_t usual_max_strips = 16;  // only tensors of more than 65,536 columns have more

}  // namespace

TileGrid standard_tiles(const TensorInfo& tensor) {
  constexpr int64_t min_strip_columns = 512;
  constexpr int64_t max_strip_columns = 4096;
  const int64_t columns = tensor.columns();
  const int64_t strips = tensor.rows() < standard_tile_rows
                             ? 1
                             : std::clamp<int64_t>(columns / min_strip_columns, 1, usual_max_strips);
  const int64_t limit = tensor.rows() == 1 ? standard_tile_rows * max_strip_columns : max_strip_columns;
  return {tensor.rows(), columns, standard_tile_rows,
          std::clamp<int64_t>(ceil_div(columns, strips), 1, limit)};
}

uint64_t checksum_of(const void* data, int64_t bytes) { return XXH3_64bits(data, bytes); }

std::string checksum_text(std::string_view data) {
  return fmt::format("{:016x}", checksum_of(data.data(), std::ssize(data)));
}

int64_t StripReader::band_rows(const TensorInfo& tensor) {
  constexpr int64_t band_bytes = 8 << 20;
  const int64_t tile_row_bytes = standard_tile_rows * tensor.columns() * size_of(tensor.dtype);
  if (tile_row_bytes == 0) return round_up(tensor.rows() + 1, standard_tile_rows);
  return std::max<int64_t>(band_bytes / tile_row_bytes, 1) * standard_tile_rows;
}

void StripReader::read(const WeightSource& source, const TensorInfo& tensor, Range rows,
                       std::span<uint64_t> checksums, const Consumer& consume) {
  const TileGrid grid = standard_tiles(tensor);
  const int64_t element = size_of(tensor.dtype);
  // A few strips at a time, so that the buffers stay small however wide the tensor is.
  for (int64_t first = 0; first < grid.strips(); first += usual_max_strips) {
    const int64_t end = std::min(first + usual_max_strips, grid.strips());
    const Range columns{grid.strip_columns(first).begin, grid.strip_columns(end - 1).end};
    std::byte* band = band_.at_least(rows.size() * columns.size() * element);
    source.read(tensor, rows, columns, band);

    for (int64_t strip = first; strip < end; ++strip) {
      const Range own = grid.strip_columns(strip);
      const int64_t row_bytes = own.size() * element;
      std::byte* data = own == columns ? band : strip_.at_least(rows.size() * row_bytes);
      if (data != band) {
        copy_rows(band + (own.begin - columns.begin) * element, columns.size() * element, data, row_bytes,
                  rows.size(), row_bytes);
      }
      for (int64_t row = rows.begin; row < rows.end; row += grid.tile_rows) {
        checksums[grid.tile_at(row, strip)] = checksum_of(
            data + (row - rows.begin) * row_bytes, std::min(grid.tile_rows, rows.end - row) * row_bytes);
      }
      if (consume) consume(strip, {data, static_cast<size_t>(rows.size() * row_bytes)});
    }
  }
}

}  // namespace infer_dist::weights
