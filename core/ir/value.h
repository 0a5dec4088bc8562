#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/ir/axis.h"
#include "core/ir/host_tensor.h"
#include "core/ir/type_inference.h"
#include "core/ir/weight_spec.h"

namespace infer_dist {

using NodeId = int32_t;
constexpr NodeId no_node = -1;

enum class Storage {
  none,        // `no_value`, which stands for an absent operand
  input,       // the caller gives its address with each launch
  weight,      // loaded from the checkpoint
  constant,    // written once, from `Value::constant`
  resident,    // a constant that the caller keeps in device memory, at `Value::address`
  state,       // keeps its contents between launches, as the KV cache does
  activation,  // a node's output, valid only during one launch
  view,        // a node's output that lies inside another value
};

struct Value {
  std::string name;
  TensorType type;
  Storage storage = Storage::none;
  NodeId producer = no_node;

  // For a view: the value that it is a view of, and its offset there.
  ValueId base = no_value;
  ViewOrigin origin;

  // For a weight: what to load, and whether tensor parallelism shards its rows.
  WeightSpec weight;
  std::optional<Axis> row_axis;

  HostTensor constant;
  void* address = nullptr;
  // Whether it is a constant or is computed from constants alone, so that the host can evaluate it.
  bool foldable = false;
};

}  // namespace infer_dist
