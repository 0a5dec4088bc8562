#include "core/ir/graph.h"

#include <algorithm>

#include "core/base/error.h"
#include "core/ir/dump.h"

namespace infer_dist {

ValueId Graph::add_value(Value value) {
  values_.push_back(std::move(value));
  return value_count() - 1;
}

ValueId Graph::add_weight(std::string name, WeightSpec spec, std::optional<Axis> row_axis) {
  const MatrixType type{spec.dtype, {Extent::one, spec.rows}, spec.columns};
  return add_value({.name = std::move(name),
                    .type = type,
                    .storage = Storage::weight,
                    .weight = std::move(spec),
                    .row_axis = row_axis});
}

ValueId Graph::add_constant(std::string name, std::vector<float> row) {
  const MatrixType type{DType::float32, {}, static_cast<int64_t>(row.size())};
  return add_value(
      {.name = std::move(name), .type = type, .storage = Storage::constant, .constant = std::move(row)});
}

ValueId Graph::add_state(std::string name, const MatrixType& type) {
  return add_value({.name = std::move(name), .type = type, .storage = Storage::state});
}

std::vector<ValueId> Graph::add_node(const std::string& name, Op op, std::vector<ValueId> inputs) {
  const std::vector<MatrixType> types = types_of(inputs);
  std::vector<OpResult> results;
  try {
    results = infer_results(op, types);
  } catch (const Error& error) {
    std::string given;
    for (const MatrixType& type : types) given += (given.empty() ? "" : ", ") + describe(type);
    throw Error("node {}: {}({}): {}", name, name_of(op), given, error.what());
  }

  Node node{name, std::move(op), std::move(inputs), {}};
  for (const OpResult& result : results) {
    const bool view = result.view_of_input != no_id;
    node.outputs.push_back(add_value({.name = name,
                                      .type = result.type,
                                      .storage = view ? Storage::view : Storage::activation,
                                      .producer = node_count(),
                                      .base = view ? node.inputs.at(result.view_of_input) : no_id,
                                      .first_column = result.first_column}));
  }
  nodes_.push_back(std::move(node));
  return nodes_.back().outputs;
}

ValueId Graph::apply(const std::string& name, Op op, std::vector<ValueId> inputs) {
  return add_node(name, std::move(op), std::move(inputs)).at(0);
}

void Graph::replace_uses(ValueId from, ValueId to) {
  if (value(from).type != value(to).type) {
    throw Error("{} {} cannot take the place of {} {}", value(to).name, describe(value(to).type),
                value(from).name, describe(value(from).type));
  }
  for (Node& node : nodes_) std::ranges::replace(node.inputs, from, to);
  for (Value& view : values_) {
    if (view.base == from) view.base = to;
  }
  if (result_ == from) result_ = to;
}

std::vector<MatrixType> Graph::types_of(const std::vector<ValueId>& ids) const {
  std::vector<MatrixType> types;
  types.reserve(ids.size());
  for (const ValueId id : ids) types.push_back(value(id).type);
  return types;
}

std::vector<NodeId> Graph::live_nodes() const {
  std::vector<bool> seen(nodes_.size());
  std::vector<NodeId> live;
  for (std::vector<ValueId> pending = {result_}; !pending.empty();) {
    const NodeId producer = value(pending.back()).producer;
    pending.pop_back();
    if (producer == no_id || seen[producer]) continue;
    seen[producer] = true;
    live.push_back(producer);
    pending.insert(pending.end(), nodes_[producer].inputs.begin(), nodes_[producer].inputs.end());
  }
  std::ranges::sort(live);
  return live;
}

std::vector<std::vector<NodeId>> Graph::users() const {
  std::vector<std::vector<NodeId>> users(values_.size());
  for (const NodeId id : live_nodes()) {
    for (const ValueId input : nodes_[id].inputs) users[input].push_back(id);
  }
  return users;
}

ValueId Graph::owner(ValueId id) const {
  while (value(id).storage == Storage::view) id = value(id).base;
  return id;
}

}  // namespace infer_dist
