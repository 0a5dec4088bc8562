#pragma once

#include <initializer_list>
#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "core/ir/graph.h"
#include "core/passes/shard.h"

namespace infer_dist {

// How a linear layer handles an x whose columns are sharded. `gathers` is what --reproducible selects.
enum class Joining {
  sums,     // row-parallel: each rank multiplies its shard of K, and an all-reduce adds the results
  gathers,  // x is all-gathered and N is sharded, so no sum depends on the number of ranks
};

// Tensor parallelism: returns one rank's part of an unsharded, unfused graph. Sharding starts at the weights
// that have a Value::row_axis, and each op's `partition` function propagates it. Where an op needs a
// replicated value, a collective is inserted, unless the group has only one rank. The new graph's weights are
// the slices to load, and all ranks get the same nodes under the same ids.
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

// Some indices of one axis of a tensor.
struct Cut {
  int32_t axis = 0;
  Range range;
};

// The interface for an op's `partition` function. That function looks at how its inputs are sharded, asks for
// each in the form that it needs, and ends with one call of `emit`, `replicate` or `keep_sharding`.
//
// The methods take values of the unsharded graph, and return values of the rank's new graph. `no_value` maps
// to itself.
class Partitioner {
 public:
  Partitioner(const Graph& whole, const TensorParallel& parallel, Joining joining);
  Graph run() &&;

  const TensorParallel& parallel() const { return parallel_; }
  // True under --reproducible, where all-gathers replace the layers' all-reduces.
  bool gathers() const { return joining_ == Joining::gathers; }
  const std::string& node_name() const { return node_->name; }
  Graph& graph() { return graph_; }  // the rank's new graph

  const Value& unsharded(ValueId id) const { return whole_.value(id); }
  Sharding sharding(ValueId id) const { return parts_[id].sharding; }
  bool is_sharded(ValueId id) const { return sharding(id).kind == Sharding::Kind::sharded; }

  // The rank's part of a value, however it is sharded.
  ValueId local(ValueId id);
  // Like `local`, but throws unless the value is sharded along an axis of this kind.
  ValueId sharded(ValueId id, Axis::Kind kind);
  // The full value on every rank, by an all-reduce or an all-gather if need be. The shards' padding remains
  // after the last column.
  ValueId padded(ValueId id);
  // Like `padded`, but trimmed to the value's true width, or to `columns`.
  ValueId replicated(ValueId id);
  ValueId replicated(ValueId id, int64_t columns);

  // A part of a value. Where its producer has a `narrow` rule, only that part is computed, from parts of the
  // producer's inputs, and so on back to the weights. Otherwise it is a slice of the replicated value.
  ValueId narrowed(ValueId id, const Cut& cut);

  // For a weight with a row axis: this rank's range of rows, and a weight that holds just those rows.
  Shard row_shard(ValueId weight) const;
  ValueId weight_rows(ValueId weight);
  // Adds `slice`, a part of `weight` that the op has cut itself, to the rank's graph under the weight's name.
  ValueId add_weight(ValueId weight, WeightSpec slice);
  // The rank's shard of a state tensor, such as the KV cache, with `columns` columns.
  ValueId state_columns(ValueId state, int64_t columns);
  // Adds an all-gather. Unlike the other methods, this takes a value of the rank's graph.
  ValueId all_gather(const std::string& name, ValueId own);

  // Adds the rank's version of the current node, and records `outputs` as the sharding of all its outputs.
  template <OpDefinition Kind>
  void emit(const Kind& op, const InputsOf<Kind, ValueId>& in, const Sharding& outputs) {
    emit_node(op, list_operands<ValueId>(in), outputs);
  }
  // Emits the current node unchanged, with all inputs replicated.
  void replicate();
  // Emits the current node, for an op that treats each column of the `columnwise` inputs independently. If
  // those inputs are all sharded alike, the outputs are sharded the same way, and the other inputs are
  // replicated. Otherwise this falls back to `replicate`.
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
  const Node* node_ = nullptr;  // the node being partitioned
  std::vector<Part> parts_;     // by ValueId of the unsharded graph
  // Memos, so that several readers get the same value. A tied LM head then shares the embedding's weight, and
  // the Q, K and V projections share one x, which lets them be merged.
  std::map<ValueId, ValueId> weight_rows_;
  std::map<std::pair<ValueId, int64_t>, ValueId> trimmed_;
  std::map<std::tuple<ValueId, int32_t, int64_t, int64_t>, ValueId> narrowed_;
  int32_t narrowing_depth_ = 0;
};

}  // namespace infer_dist
