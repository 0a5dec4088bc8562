#include "core/passes/shard.h"

#include "core/base/error.h"

namespace infer_dist {
namespace {

struct HeadRanges {
  Range query;
  Range kv;
};

HeadRanges deal_heads(int32_t query_heads, int32_t kv_heads, const TensorParallel& parallel) {
  if (parallel.size > query_heads) {
    throw InputError("the model has {} attention heads, too few for {} tensor-parallel ranks; run at most {}",
                     query_heads, parallel.size, query_heads);
  }
  const Range query = even_part(query_heads, parallel.size, parallel.rank);
  const int32_t group = query_heads / kv_heads;
  return {query, {query.begin / group, ceil_div(query.end, group)}};
}

// Cuts the pieces along one direction of the weight: `stored` is a piece's range in that direction, and
// `to` its offset.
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
    // Matrix products run best on whole tiles, where that costs little.
    const int64_t share = ceil_div(length, parallel.size);
    const int64_t width = round_up(share, share >= 4096 ? 64 : feature_alignment);
    const int64_t origin = width * parallel.rank;
    return {origin, intersect({origin, origin + width}, {0, length}), width};
  }
  const HeadRanges ranges = deal_heads(axis.query_heads, axis.kv_heads, parallel);
  const Range heads = axis.kind == Axis::Kind::query_heads ? ranges.query : ranges.kv;
  const Range range{heads.begin * axis.head_size, heads.end * axis.head_size};
  return {range.begin, range, range.size()};
}

AttentionShape shard_of(const AttentionShape& whole, const TensorParallel& parallel) {
  const HeadRanges ranges = deal_heads(whole.query_heads, whole.kv_heads, parallel);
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
          cut_pieces(whole, shard.range, &WeightPiece::to_row, stored)};
}

WeightSpec take_expert_rows(const WeightSpec& whole, int64_t outputs, Range held, const Shard& shard) {
  WeightSpec part{whole.dtype, held.size() * shard.width, whole.columns};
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
          cut_pieces(whole, shard.range, &WeightPiece::to_column, stored)};
}

}  // namespace infer_dist
