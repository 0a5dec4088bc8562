#pragma once

#include <initializer_list>
#include <map>
#include <string>
#include <vector>

#include "core/ir/graph.h"
#include "core/passes/shard.h"

namespace infer_dist {

// How a linear layer reads an x whose columns are sharded.
enum class Joining {
  sums,     // each rank multiplies its columns, and an all-reduce adds the products
  gathers,  // each rank gathers x and computes some of the outputs, so no sum depends on the number of ranks
};

// Tensor parallelism: gives one rank's part of an unsharded, unfused graph. Sharding starts at the weights
// that name a row axis, and each op's `partition` rule carries it on. A collective is inserted where an op
// needs a whole value, except in a group of one. The new graph's weights are the slices to load, and all
// ranks get the same nodes under the same ids.
Graph partition(const Graph& whole, const TensorParallel& parallel, Joining joining = Joining::sums);

// How a value is distributed over the ranks.
struct Sharding {
  enum class Kind {
    replicated,
    sharded,  // each rank has some of its columns, along `axis`
    partial,  // the value is the sum of the ranks' tensors
  };

  Kind kind = Kind::replicated;
  Axis axis;

  static Sharding along(const Axis& cut) { return {Kind::sharded, cut}; }
  static Sharding partial() { return {Kind::partial}; }
  bool operator==(const Sharding&) const = default;
};

// What an op's `partition` rule works with. The rule looks at how its inputs are sharded, asks for them in
// the form that it needs, and ends with one call of `emit`, `replicate` or `keep_sharding`.
//
// Arguments are values of the unsharded graph, and results are values of the rank's. `no_value` maps to
// itself.
class Partitioner {
 public:
  Partitioner(const Graph& whole, const TensorParallel& parallel, Joining joining);
  Graph run() &&;

  const TensorParallel& parallel() const { return parallel_; }
  bool gathers() const { return joining_ == Joining::gathers; }
  const std::string& node_name() const { return node_->name; }
  Graph& graph() { return graph_; }  // the rank's

  const Value& unsharded(ValueId id) const { return whole_.value(id); }
  Sharding sharding(ValueId id) const { return parts_[id].sharding; }
  bool is_sharded(ValueId id) const { return sharding(id).kind == Sharding::Kind::sharded; }

  // The rank's part of a value, however it is sharded.
  ValueId local(ValueId id);
  // The same, but it is an error unless the value is sharded along an axis of this kind.
  ValueId sharded(ValueId id, Axis::Kind kind);
  // The whole value, by an all-reduce or an all-gather if need be, with the shards' padding after its last
  // column.
  ValueId padded(ValueId id);
  // The whole value without that padding, or with only so much of it that it has `columns` columns.
  ValueId replicated(ValueId id);
  ValueId replicated(ValueId id, int64_t columns);

  // For a weight that names a row axis: this rank's rows, and the weight that holds them.
  Shard row_shard(ValueId weight) const;
  ValueId weight_rows(ValueId weight);
  // A weight that holds some other `slice` of it.
  ValueId add_weight(ValueId weight, WeightSpec slice);
  // State of which each rank keeps `columns` columns of its own.
  ValueId state_columns(ValueId state, int64_t columns);
  // Unlike the others, this takes a value of the rank's graph.
  ValueId all_gather(const std::string& name, ValueId own);

  // Adds the rank's node, whose outputs are all sharded like this.
  template <OpDefinition Kind>
  void emit(const Kind& op, const InputsOf<Kind, ValueId>& in, const Sharding& outputs) {
    emit_node(op, list_operands<ValueId>(in), outputs);
  }
  // Every rank runs the whole node.
  void replicate();
  // For an op that treats the columns of these inputs independently. If they are sharded alike, so are the
  // outputs, and the other inputs are replicated. If not, the node is.
  void keep_sharding(std::initializer_list<ValueId> columnwise);
  [[noreturn]] void refuse(const std::string& reason) const;

 private:
  struct Part {
    Sharding sharding;
    ValueId local = no_value;
    ValueId gathered = no_value;  // the whole of a sharded value, once an op has needed it
  };

  void emit_node(Op op, std::vector<ValueId> inputs, const Sharding& outputs);
  ValueId join_shards(ValueId id);

  const Graph& whole_;
  const TensorParallel& parallel_;
  Joining joining_;
  Graph graph_;
  const Node* node_ = nullptr;  // being partitioned
  std::vector<Part> parts_;     // by value
  // Kept so that readers share them: a tied LM head its embedding's memory, and Q, K and V their x.
  std::map<ValueId, ValueId> weight_rows_;
  std::map<std::pair<ValueId, int64_t>, ValueId> trimmed_;
};

}  // namespace infer_dist
