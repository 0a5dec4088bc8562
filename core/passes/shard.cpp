#include "core/passes/shard.h"

#include "core/base/error.h"

namespace infer_dist {
namespace {

struct HeadRanges {
  Range query;
  Range kv;
};

HeadRanges heads_of_rank(int32_t query_heads, int32_t kv_heads, const TensorParallel& parallel) {
  if (parallel.size > query_heads) {
    throw InputError("the model has {} attention heads, too few for {} tensor-parallel ranks; run at most {}",
                     query_heads, parallel.size, query_heads);
  }
  const Range query = even_part(query_heads, parallel.size, parallel.rank);
  const int32_t group = query_heads / kv_heads;
  return {query, {query.begin / group, ceil_div(query.end, group)}};
}

// Keeps the part of each piece that falls in the weight's rows or columns `kept`. `to` is the piece's offset
// in that direction, and `stored(piece)` the range of the stored tensor that runs along it.
template <typename Stored>
std::vector<WeightPiece> cut_pieces(const WeightSpec& whole, Range kept, int64_t WeightPiece::* to,
                                    Stored stored) {
  std::vector<WeightPiece> pieces;
  for (WeightPiece piece : whole.pieces) {
    Range& range = stored(piece);
    const Range part = intersect({piece.*to, piece.*to + range.size()}, kept);
    if (part.empty()) continue;
    range = {range.begin + part.begin - piece.*to, range.begin + part.end - piece.*to};
    piece.*to = part.begin - kept.begin;
    pieces.push_back(std::move(piece));
  }
  return pieces;
}

}  // namespace

Shard shard_of(const Axis& axis, int64_t length, const TensorParallel& parallel) {
  if (axis.kind == Axis::Kind::features) {
    // A wide shard is padded to whole GEMM tiles, which runs faster and wastes under 2%.
    const int64_t share = ceil_div(length, parallel.size);
    const int64_t width = round_up(share, share >= 4096 ? 64 : feature_alignment);
    const int64_t origin = width * parallel.rank;
    return {origin, intersect({origin, origin + width}, {0, length}), width};
  }
  const HeadRanges ranges = heads_of_rank(axis.query_heads, axis.kv_heads, parallel);
  const Range heads = axis.kind == Axis::Kind::query_heads ? ranges.query : ranges.kv;
  const Range range{heads.begin * axis.head_size, heads.end * axis.head_size};
  return {range.begin, range, range.size()};
}

AttentionShape shard_of(const AttentionShape& whole, const TensorParallel& parallel) {
  const HeadRanges ranges = heads_of_rank(whole.query_heads, whole.kv_heads, parallel);
  AttentionShape shape = whole;
  shape.query_heads = static_cast<int32_t>(ranges.query.size());
  shape.kv_heads = static_cast<int32_t>(ranges.kv.size());
  shape.group_offset = static_cast<int32_t>(ranges.query.begin % whole.group);
  return shape;
}

WeightSpec take_rows(const WeightSpec& whole, const Shard& shard) {
  const auto stored = [](WeightPiece& piece) -> Range& {
    return piece.transposed ? piece.columns : piece.rows;
  };
  return {whole.dtype, shard.width, whole.columns,
          cut_pieces(whole, shard.range, &WeightPiece::to_row, stored), whole.scheme};
}

WeightSpec take_expert_rows(const WeightSpec& whole, int64_t outputs, Range held, const Shard& shard) {
  WeightSpec part{whole.dtype, held.size() * shard.width, whole.columns, {}, whole.scheme};
  for (WeightPiece piece : whole.pieces) {
    const int64_t expert = piece.to_row / outputs;
    if (!held.contains(expert)) continue;
    piece.to_row %= outputs;
    for (WeightPiece& cut : take_rows({whole.dtype, outputs, whole.columns, {piece}}, shard).pieces) {
      cut.to_row += (expert - held.begin) * shard.width;
      part.pieces.push_back(std::move(cut));
    }
  }
  return part;
}

WeightSpec take_columns(const WeightSpec& whole, const Shard& shard) {
  const auto stored = [](WeightPiece& piece) -> Range& {
    return piece.transposed ? piece.rows : piece.columns;
  };
  return {whole.dtype, whole.rows, shard.width,
          cut_pieces(whole, shard.range, &WeightPiece::to_column, stored), whole.scheme};
}

}  // namespace infer_dist
