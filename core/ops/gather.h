#pragma once

#include "core/base/dtype.h"
#include "core/base/range.h"
#include "core/ir/op_rules.h"

// The ops that gather rows without computing anything. T is a step's number of tokens, and R its number of
// logit rows (core/ops/symbols.h).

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

// [T, width] -> [R, width]: keeps the rows of the tokens that need logits. Padding rows of the output are
// zero.
struct SelectRows {
  static constexpr auto name = "select_rows";

  template <typename T>
  struct Inputs {
    T x;
    // The step's inputs (core/ops/step_inputs.h): its unpadded sizes, and the token of each logit row.
    T counts;
    T rows;
  };
  template <typename T>
  using Outputs = OneOutput<T>;

  Outputs<OutputType> infer(const Inputs<InputType>& in) const;
  void partition(Partitioner& p, const Inputs<ValueId>& in) const;
  void count_bytes(const Inputs<InputType>& in, const Workload& work, Inputs<int64_t>& bytes) const;
};

// [ranks * rows, shard width] -> [rows, full width]. An all-gather stacks the ranks' column shards one below
// the other, and this op puts them side by side again.
//
// A full row consists of `pieces` equal pieces, such as heads, which `even_part` has split over the ranks. If
// some ranks have one piece fewer, their shards are padded to the largest, and this op drops that padding.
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

  // In both functions, `width` is the padded width of one shard.
  INFER_DIST_HOST_DEVICE_INLINE int64_t piece_width(int64_t width) const {
    return width / ceil_div(pieces, ranks);
  }
  // The columns of the output that come from this rank's shard.
  INFER_DIST_HOST_DEVICE_INLINE Range columns_of_rank(int64_t rank, int64_t width) const {
    const Range own = even_part(pieces, ranks, rank);
    return {own.begin * piece_width(width), own.end * piece_width(width)};
  }
};

}  // namespace infer_dist::op
