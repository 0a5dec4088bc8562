#include "core/passes/partition.h"

#include <algorithm>

#include "core/base/error.h"
#include "core/ops/collectives.h"
#include "core/ops/gather.h"
#include "core/ops/tensor/tensor.h"
#include "core/ops/view.h"
#include "core/passes/sort.h"

namespace infer_dist {

Graph partition(const Graph& whole, const TensorParallel& parallel, Joining joining) {
  return Partitioner(whole, parallel, joining).run();
}

Partitioner::Partitioner(const Graph& whole, const TensorParallel& parallel, Joining joining)
    : whole_(whole), parallel_(parallel), joining_(joining), parts_(whole.value_count()) {}

Graph Partitioner::run() && {
  for (const std::string& section : whole_.sections()) graph_.enter_section(section);
  for (const ValueId id : whole_.inputs())
    parts_[id].local = graph_.add_input(unsharded(id).name, whole_.type(id));
  for (const NodeId id : sort_nodes(whole_)) {
    node_ = &whole_.node(id);
    graph_.enter_section(whole_.sections()[node_->section]);
    graph_.set_scope(node_->name);
    node_->op.partition(*this, node_->inputs);
  }
  std::vector<GraphOutput> outputs = whole_.outputs();
  for (GraphOutput& output : outputs) output.value = replicated(output.value);
  graph_.set_outputs(std::move(outputs));
  graph_.enter_section(main_section);
  return std::move(graph_);
}

ValueId Partitioner::local(ValueId id) {
  ValueId& own = parts_[id].local;
  if (own != no_value || id == no_value) return own;
  const Value& value = unsharded(id);
  own = value.storage == Storage::weight     ? graph_.add_weight(value.name, value.weight)
        : value.storage == Storage::constant ? graph_.add_constant(value.name, value.constant)
                                             : graph_.add_state(value.name, value.type);
  return own;
}

ValueId Partitioner::sharded(ValueId id, Axis::Kind kind) {
  if (!is_sharded(id) || sharding(id).axis.kind != kind)
    refuse(unsharded(id).name + " must be sharded along the op's own kind of axis");
  return local(id);
}

ValueId Partitioner::padded(ValueId id) {
  Part& part = parts_[id];
  if (part.sharding.kind == Sharding::Kind::replicated || parallel_.size == 1) return local(id);
  if (is_sharded(id)) {
    if (part.gathered == no_value) part.gathered = join_shards(id);
    return part.gathered;
  }
  // The value is a partial sum. Under --reproducible (`gathers()`) only the embedding can be one, and each of
  // its rows comes from a single rank, so the all-reduce is disjoint.
  const op::AllReduce reduce{parallel_.group, gathers()};
  // Record the value as replicated, so that later readers also get the reduced one. Otherwise Add::partition
  // would keep adding partial sums, and the residual stream would stay a partial sum from the embedding on.
  part = {Sharding{}, graph_.apply(unsharded(id).name + ".sum", reduce, {part.local})};
  return part.local;
}

ValueId Partitioner::join_shards(ValueId id) {
  const std::string& name = unsharded(id).name;
  const Axis axis = sharding(id).axis;
  op::JoinShards join{parallel_.size};
  if (axis.kind != Axis::Kind::features) {
    // An all-gather needs the same width on every rank. Of the values sharded by heads, only attention's
    // output is padded for that (Attention::spare_heads).
    const int64_t widest = ceil_div(axis.query_heads, parallel_.size) * axis.head_size;
    if (axis.kind == Axis::Kind::kv_heads || graph_.type(local(id)).columns() != widest)
      refuse(name + " is sharded by heads that cannot be gathered");
    join.pieces = axis.query_heads;
  }
  return graph_.apply(name + ".join", join, {all_gather(name + ".gather", local(id))});
}

ValueId Partitioner::replicated(ValueId id) {
  const ValueId whole = padded(id);
  return graph_.type(whole) == whole_.type(id) ? whole : replicated(id, whole_.type(id).columns());
}

ValueId Partitioner::replicated(ValueId id, int64_t columns) {
  const ValueId whole = padded(id);
  if (graph_.type(whole).columns() == columns) return whole;
  ValueId& view = trimmed_[{id, columns}];
  if (view == no_value)
    view = graph_.apply(unsharded(id).name + ".trim", op::Slice::columns({0, columns}), {whole});
  return view;
}

ValueId Partitioner::narrowed(ValueId id, const Cut& cut) {
  if (id == no_value) return no_value;
  const Value& value = unsharded(id);
  if (cut.range.size() == value.type.shape[cut.axis].factor) return replicated(id);
  ValueId& part = narrowed_[{id, cut.axis, cut.range.begin, cut.range.end}];
  constexpr int32_t deepest = 200;  // bounds the recursion
  if (part == no_value && value.producer != no_node && !value.foldable && narrowing_depth_ < deepest) {
    const Node& producer = whole_.node(value.producer);
    const std::string scope = graph_.scope();
    graph_.set_scope(producer.name);
    ++narrowing_depth_;
    part = producer.op.narrow(*this, producer.inputs, cut);
    --narrowing_depth_;
    graph_.set_scope(scope);
  }
  if (part == no_value) part = Tensor(graph_, replicated(id)).slice(cut.axis, cut.range).id();
  return part;
}

Shard Partitioner::row_shard(ValueId weight) const {
  return shard_of(*unsharded(weight).row_axis, unsharded(weight).weight.rows, parallel_);
}

ValueId Partitioner::weight_rows(ValueId weight) {
  ValueId& rows = weight_rows_[weight];
  if (rows == no_value) rows = add_weight(weight, take_rows(unsharded(weight).weight, row_shard(weight)));
  return rows;
}

ValueId Partitioner::add_weight(ValueId weight, WeightSpec slice) {
  return graph_.add_weight(unsharded(weight).name, std::move(slice));
}

ValueId Partitioner::state_columns(ValueId state, int64_t columns) {
  const Value& value = unsharded(state);
  ValueId& own = parts_[state].local;
  if (own == no_value)
    own = graph_.add_state(value.name, matrix_type(value.type.dtype, value.type.rows(), columns));
  return own;
}

ValueId Partitioner::all_gather(const std::string& name, ValueId own) {
  return graph_.apply(name, op::AllGather{parallel_.group, parallel_.size}, {own});
}

void Partitioner::emit_node(Op op, std::vector<ValueId> inputs, const Sharding& outputs) {
  const std::vector<ValueId> own = graph_.add_node(node_->name, std::move(op), std::move(inputs));
  for (size_t position = 0; position < own.size(); ++position) {
    if (own[position] != no_value) parts_[node_->outputs[position]] = {outputs, own[position]};
  }
}

void Partitioner::replicate() {
  std::vector<ValueId> inputs = node_->inputs;
  for (ValueId& input : inputs) input = replicated(input);
  emit_node(node_->op, std::move(inputs), {});
}

void Partitioner::keep_sharding(std::initializer_list<ValueId> columnwise) {
  const Sharding common = sharding(*columnwise.begin());
  const auto is_alike = [&](ValueId id) {
    return id == no_value || (is_sharded(id) && sharding(id) == common);
  };
  if (!std::ranges::all_of(columnwise, is_alike)) return replicate();
  std::vector<ValueId> inputs = node_->inputs;
  for (ValueId& input : inputs)
    input = std::ranges::count(columnwise, input) > 0 ? local(input) : replicated(input);
  emit_node(node_->op, std::move(inputs), common);
}

void Partitioner::refuse(const std::string& reason) const {
  throw Error("node {}: {} cannot be partitioned: {}", node_->name, node_->op.name(), reason);
}

}  // namespace infer_dist
