#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/base/dtype.h"
#include "core/ir/weight_spec.h"

namespace infer_dist {

using ValueId = int32_t;
using NodeId = int32_t;
constexpr int32_t no_id = -1;

// What a count of rows follows. The first three change from step to step; slots and pages are fixed at start.
enum class Extent { tokens, sequences, logit_rows, slots, pages, one };

struct Dim {
  Extent extent = Extent::one;
  int64_t factor = 1;

  bool operator==(const Dim&) const = default;
};

// Every value of a graph is a row-major matrix.
struct MatrixType {
  DType dtype = DType::float32;
  Dim rows;
  int64_t columns = 0;

  bool operator==(const MatrixType&) const = default;
};

// A feature dimension that tensor parallelism may cut.
struct Axis {
  enum class Kind { features, query_heads, kv_heads };

  Kind kind = Kind::features;
  // For heads: the layer's counts, since a rank's KV heads follow from its query heads.
  int32_t query_heads = 0;
  int32_t kv_heads = 0;
  int32_t head_size = 0;

  bool operator==(const Axis&) const = default;
};

enum class Storage {
  activation,  // a node's result; lives within a step
  view,        // a node's result that lies inside `base`
  weight,
  constant,
  state,  // outlives steps: slots, page tables and caches
};

struct Value {
  std::string name;
  MatrixType type;
  Storage storage = Storage::activation;
  NodeId producer = no_id;

  ValueId base = no_id;  // of a view
  int64_t first_column = 0;

  WeightSpec weight;
  std::optional<Axis> row_axis;  // of a weight whose rows may be dealt over ranks

  std::vector<float> constant;
};

}  // namespace infer_dist
