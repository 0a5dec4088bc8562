#pragma once

#include "core/base/dtype.h"
#include "core/base/range.h"
#include "core/ir/op_rules.h"

// The ops that only move rows.

namespace infer_dist::op {

// Looks up a row of the table for each id.
struct Embedding {
  static constexpr auto name = "embedding";
  DType dtype = DType::float32;  // of the output. Only the CPU converts from a table of another type.
  int64_t first_id = 0;          // the id of the table's first row; ids outside the table give zeros

  template <typename T>
  struct Inputs {
    T ids;    // [T, 1]
    T table;  // [entries, width]
  };
  template <typename T>
  using Outputs = OneOutput<T>;

  Outputs<OutputType> infer(const Inputs<InputType>& in) const;
  void partition(Partitioner& p, const Inputs<ValueId>& in) const;
  void count_bytes(const Inputs<InputType>& in, const Workload& work, Inputs<int64_t>& bytes) const;
  std::string attributes() const;
};

// [T, width] -> [R, width]: keeps the rows that need logits. Padding rows are zero.
struct SelectRows {
  static constexpr auto name = "select_rows";

  template <typename T>
  struct Inputs {
    T x;
    T counts;
    T rows;
  };
  template <typename T>
  using Outputs = OneOutput<T>;

  Outputs<OutputType> infer(const Inputs<InputType>& in) const;
  void partition(Partitioner& p, const Inputs<ValueId>& in) const;
  void count_bytes(const Inputs<InputType>& in, const Workload& work, Inputs<int64_t>& bytes) const;
};

// [ranks * rows, width] -> [rows, whole width]: puts the column shards that an all-gather has stacked side by
// side. A whole row is `pieces` equal pieces, such as heads, split over the ranks by `even_part`. Every shard
// is padded to the width of the largest.
struct JoinShards {
  static constexpr auto name = "join_shards";
  int32_t ranks = 1;
  int32_t pieces = ranks;

  template <typename T>
  using Inputs = OneInput<T>;
  template <typename T>
  using Outputs = OneOutput<T>;

  Outputs<OutputType> infer(const Inputs<InputType>& in) const;
  void partition(Partitioner& p, const Inputs<ValueId>& in) const;

  INFER_DIST_SHARED int64_t piece_width(int64_t width) const { return width / ceil_div(pieces, ranks); }
  // The output columns that a rank's shard fills.
  INFER_DIST_SHARED Range columns_of_rank(int64_t rank, int64_t width) const {
    const Range own = even_part(pieces, ranks, rank);
    return {own.begin * piece_width(width), own.end * piece_width(width)};
  }
};

}  // namespace infer_dist::op
