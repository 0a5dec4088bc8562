#include "weights/loader/loader.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstring>

#include "core/base/error.h"
#include "core/base/format.h"
#include "core/base/nvtx_range.h"
#include "weights/formats/tiles.h"
#include "weights/loader/blocks.h"
#include "weights/loader/parallel.h"
#include "weights/quant/scales.h"

namespace infer_dist::weights {
namespace {

// The rows and the columns that a piece fills in its weight.
Range placed_rows(const WeightPiece& piece) {
  return {piece.to_row, piece.to_row + (piece.transposed ? piece.columns : piece.rows).size()};
}
Range placed_columns(const WeightPiece& piece) {
  return {piece.to_column, piece.to_column + (piece.transposed ? piece.rows : piece.columns).size()};
}

void check_spec(const WeightSource& source, const WeightSpec& spec) {
  for (const WeightPiece& piece : spec.pieces) {
    const TensorInfo* tensor = source.find(piece.tensor);
    if (tensor == nullptr) throw InputError("{} has no tensor {}", source.description(), quote(piece.tensor));
    if (tensor->shape != piece.shape) {
      throw InputError("{}: tensor {} has shape {}, and the config calls for {}", source.description(),
                       quote(piece.tensor), describe_shape(tensor->shape), describe_shape(piece.shape));
    }
    if (spec.scheme ? tensor->dtype != spec.scheme->element : !is_float(tensor->dtype)) {
      throw InputError("{}: tensor {} is of type {}, and {}", source.description(), quote(piece.tensor),
                       name_of(tensor->dtype),
                       spec.scheme ? fmt::format("the other experts are in {}", name_of(spec.scheme->element))
                                   : "this weight must be float32, float16 or bfloat16");
    }
    require_block_inside(*tensor, piece.rows, piece.columns);
    if (piece.to_row < 0 || piece.to_column < 0 || placed_rows(piece).end > spec.rows ||
        placed_columns(piece).end > spec.columns * (spec.holds_scales ? spec.scheme->group : 1)) {
      throw Error("a piece of tensor {} does not fit its weight of {} by {}", quote(piece.tensor), spec.rows,
                  spec.columns);
    }
    if (spec.holds_scales) StoredScales(source, *tensor).check(piece, spec.scheme->group);
  }
}

// The first of `count` stored values that was finite and became infinite in `halves`.
std::optional<float> find_float16_overflow(const std::byte* stored, DType dtype, const std::byte* halves,
                                           int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    uint16_t bits = 0;
    std::memcpy(&bits, halves + i * sizeof bits, sizeof bits);
    if ((bits & 0x7fff) != 0x7c00) continue;
    float value = 0;
    convert_elements(stored + i * size_of(dtype), dtype, &value, DType::float32, 1);
    if (std::isfinite(value)) return value;
  }
  return std::nullopt;
}

// `source` is dense, [rows, columns]; `stride` is the bytes from one row of `destination` to the next.
template <int64_t element>
void transpose_into(const std::byte* source, int64_t rows, int64_t columns, std::byte* destination,
                    int64_t stride) {
  constexpr int64_t block = 16;  // source rows per pass, few enough that their cache lines stay cached
  for (int64_t first = 0; first < rows; first += block) {
    const int64_t end = std::min(first + block, rows);
    for (int64_t column = 0; column < columns; ++column) {
      for (int64_t row = first; row < end; ++row) {
        std::memcpy(destination + column * stride + row * element,
                    source + (row * columns + column) * element, element);
      }
    }
  }
}

// Assembles a band, some whole rows of a weight, in host memory. Each loading thread has one.
class BandFiller {
 public:
  explicit BandFiller(const WeightSource& source) : source_(source) {}

  void fill(const WeightSpec& spec, Range rows, std::byte* band) {
    const int64_t stride = spec.columns * size_of(spec.dtype);
    int64_t covered = 0;
    for (const WeightPiece& piece : spec.pieces) {
      covered += intersect(placed_rows(piece), rows).size() * placed_columns(piece).size();
    }
    if (spec.holds_scales || covered != rows.size() * spec.columns)
      std::memset(band, 0, rows.size() * stride);

    for (const WeightPiece& piece : spec.pieces) {
      const Range shared = intersect(placed_rows(piece), rows);
      if (shared.empty() || placed_columns(piece).empty()) continue;
      WeightPiece part = piece;
      Range& cut = part.transposed ? part.columns : part.rows;
      cut = {cut.begin + shared.begin - piece.to_row, cut.begin + shared.end - piece.to_row};
      std::byte* first_row = band + (shared.begin - rows.begin) * stride;
      if (spec.holds_scales) {
        StoredScales(source_, *source_.find(piece.tensor))
            .place(part, spec, reinterpret_cast<float*>(first_row));
      } else {
        place(part, spec.dtype, first_row + piece.to_column * size_of(spec.dtype), stride);
      }
    }
  }

 private:
  void place(const WeightPiece& piece, DType dtype, std::byte* corner, int64_t stride) {
    const int64_t element = size_of(dtype);
    const int64_t rows = piece.rows.size();
    const int64_t columns = piece.columns.size();
    if (!piece.transposed && columns * element == stride) {
      read_converted(piece, dtype, corner);
      return;
    }
    std::byte* dense = dense_.at_least(rows * columns * element);
    read_converted(piece, dtype, dense);
    if (piece.transposed) {
      (element == 1   ? transpose_into<1>
       : element == 2 ? transpose_into<2>
                      : transpose_into<4>)(dense, rows, columns, corner, stride);
    } else {
      copy_rows(dense, columns * element, corner, stride, rows, columns * element);
    }
  }

  void read_converted(const WeightPiece& piece, DType dtype, std::byte* destination) {
    const TensorInfo& tensor = *source_.find(piece.tensor);
    if (tensor.dtype == dtype) {
      source_.read(tensor, piece.rows, piece.columns, destination);
      return;
    }
    const int64_t count = piece.rows.size() * piece.columns.size();
    std::byte* stored = stored_.at_least(count * size_of(tensor.dtype));
    source_.read(tensor, piece.rows, piece.columns, stored);
    convert_elements(stored, tensor.dtype, destination, dtype, count);
    if (dtype != DType::float16) return;
    if (const auto value = find_float16_overflow(stored, tensor.dtype, destination, count)) {
      throw InputError("{}: tensor {} holds {}, which is too large for float16; use --dtype bfloat16",
                       source_.description(), quote(tensor.name), *value);
    }
  }

  const WeightSource& source_;
  ScratchBytes stored_;  // a block in its stored type
  ScratchBytes dense_;   // a block in the weight's type, before it is placed
};

struct TargetBand {
  const WeightTarget* target = nullptr;
  Range rows;

  int64_t row_bytes() const { return target->spec.columns * size_of(target->spec.dtype); }
  int64_t bytes() const { return rows.size() * row_bytes(); }
};

std::vector<TargetBand> cut_into_bands(std::span<const WeightTarget> targets) {
  constexpr int64_t band_bytes = 8 << 20;
  std::vector<TargetBand> bands;
  for (const WeightTarget& target : targets) {
    const WeightSpec& spec = target.spec;
    if (spec.bytes() == 0) continue;
    int64_t step = std::max<int64_t>(band_bytes / (spec.bytes() / spec.rows), 1);
    // An HDF5 checkpoint is read in whole tiles, so a tile that two bands shared would be read twice.
    if (step > standard_tile_rows) step -= step % standard_tile_rows;
    for (int64_t row = 0; row < spec.rows; row += step) {
      bands.push_back({&target, {row, std::min(row + step, spec.rows)}});
    }
  }
  return bands;
}

}  // namespace

void check_weights(const WeightSource& source, std::span<const WeightSpec> specs) {
  for (const WeightSpec& spec : specs) check_spec(source, spec);
}

WeightLoading::WeightLoading(const WeightSource& source, std::span<const WeightTarget> targets,
                             Memory& memory, int threads, Progress& progress) {
  const auto begun = std::chrono::steady_clock::now();
  for (const WeightTarget& target : targets) check_spec(source, target.spec);
  std::vector<TargetBand> all_bands = cut_into_bands(targets);
  int64_t total = 0;
  int64_t largest = Memory::alignment;
  for (const TargetBand& band : all_bands) {
    total += band.bytes();
    largest = std::max(largest, round_up(band.bytes(), Memory::alignment));
  }
  constexpr int max_workers = 16;  // bounds the pinned memory
  const int workers = std::clamp(threads, 1, max_workers);
  staging_ = memory.allocate_staging(workers * largest);

  seconds_ =
      std::async(std::launch::async, [=, this, &source, &memory, &progress, bands = std::move(all_bands)] {
        const NvtxRange range("load weights");
        std::vector<BandFiller> fillers;
        fillers.reserve(workers);
        for (int worker = 0; worker < workers; ++worker) fillers.emplace_back(source);
        std::atomic<int64_t> loaded = 0;
        run_tasks_in_parallel(std::ssize(bands), workers, [&](int64_t task, int worker) {
          if (abandoned_) return;
          const TargetBand& band = bands[task];
          std::byte* buffer = staging_.get() + worker * largest;
          fillers[worker].fill(band.target->spec, band.rows, buffer);
          memory.write(static_cast<std::byte*>(band.target->device) + band.rows.begin * band.row_bytes(),
                       buffer, band.bytes());
          const int64_t done = loaded += band.bytes();
          progress.update(done, total, fmt::format("{} of {}", format_bytes(done), format_bytes(total)));
        });
        progress.clear();
        return std::chrono::duration<double>(std::chrono::steady_clock::now() - begun).count();
      });
}

}  // namespace infer_dist::weights
