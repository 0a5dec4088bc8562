#include "core/ir/graph.h"

#include <algorithm>

#include "core/base/error.h"

namespace infer_dist {

ValueId Graph::add_value(Value value) {
  values_.push_back(std::move(value));
  return value_count() - 1;
}

ValueId Graph::add_input(std::string name, TensorType type) {
  if (find_input(name) != no_value) throw Error("the graph already has an input named {}", name);
  return inputs_.emplace_back(
      add_value({.name = std::move(name), .type = std::move(type), .storage = Storage::input}));
}

ValueId Graph::add_weight(std::string name, WeightSpec spec, std::optional<Axis> row_axis) {
  TensorType type = matrix_type(spec.dtype, spec.rows, spec.columns);
  return add_value({.name = std::move(name),
                    .type = std::move(type),
                    .storage = Storage::weight,
                    .weight = std::move(spec),
                    .row_axis = row_axis});
}

ValueId Graph::add_constant(std::string name, HostTensor tensor) {
  TensorType type = tensor.type();
  return add_value({.name = std::move(name),
                    .type = std::move(type),
                    .storage = Storage::constant,
                    .constant = std::move(tensor),
                    .foldable = true});
}

ValueId Graph::add_constant_row(std::string name, const std::vector<float>& row) {
  return add_constant(std::move(name), HostTensor::copy_of(DType::float32, {1, std::ssize(row)}, row.data()));
}

ValueId Graph::add_resident(std::string name, TensorType type, void* address) {
  return add_value(
      {.name = std::move(name), .type = std::move(type), .storage = Storage::resident, .address = address});
}

ValueId Graph::add_state(std::string name, TensorType type) {
  return add_value({.name = std::move(name), .type = std::move(type), .storage = Storage::state});
}

std::vector<OutputType> Graph::infer(const std::string& name, const Op& op,
                                     const std::vector<ValueId>& inputs) const {
  std::vector<TensorType> types = types_of(inputs);
  try {
    return op.infer(types);
  } catch (const Error& error) {
    while (!types.empty() && !types.back()) types.pop_back();
    std::string given;
    for (const TensorType& input : types) given += (given.empty() ? "" : ", ") + describe(input);
    throw Error("node {}: {}({}): {}", name, op.name(), given, error.what());
  }
}

std::vector<ValueId> Graph::add_node(const std::string& name, Op op, std::vector<ValueId> inputs) {
  const bool foldable = !op.is_collective() && std::ranges::all_of(inputs, [&](ValueId id) {
    return id == no_value || value(id).foldable;
  });
  std::vector<ValueId> outputs;
  for (OutputType& output : infer(name, op, inputs)) {
    if (!output.type) {
      outputs.push_back(no_value);
      continue;
    }
    const bool is_view = output.base_position >= 0;
    outputs.push_back(add_value({.name = name,
                                 .type = std::move(output.type),
                                 .storage = is_view ? Storage::view : Storage::activation,
                                 .producer = node_count(),
                                 .base = is_view ? inputs.at(output.base_position) : no_value,
                                 .origin = output.origin,
                                 .foldable = foldable}));
  }
  nodes_.push_back({name, std::move(op), std::move(inputs), outputs, section_});
  return outputs;
}

void Graph::enter_section(std::string_view name) {
  section_ = static_cast<int32_t>(std::ranges::find(sections_, name) - sections_.begin());
  if (section_ == std::ssize(sections_)) sections_.emplace_back(name);
}

void Graph::replace_uses(ValueId from, ValueId to) {
  if (type(from) != type(to)) {
    throw Error("{} {} cannot take the place of {} {}", value(to).name, describe(type(to)), value(from).name,
                describe(type(from)));
  }
  for (Node& user : nodes_) std::ranges::replace(user.inputs, from, to);
  for (Value& view : values_) {
    if (view.base == from) view.base = to;
  }
  for (GraphOutput& output : outputs_) {
    if (output.value == from) output.value = to;
  }
}

void Graph::replace_node(NodeId id, Op op, std::vector<ValueId> inputs) {
  Node& changed = nodes_.at(id);
  const std::vector<OutputType> inferred = infer(changed.name, op, inputs);
  for (size_t position = 0; position < inferred.size(); ++position) {
    Value& output = values_[changed.outputs.at(position)];
    if (inferred[position].type != output.type)
      throw Error("node {}: the update changes an output's type", changed.name);
    if (output.storage == Storage::view) output.base = inputs.at(inferred[position].base_position);
  }
  changed.op = std::move(op);
  changed.inputs = std::move(inputs);
}

ValueId Graph::find_input(std::string_view name) const {
  const auto found = std::ranges::find_if(inputs_, [&](ValueId id) { return value(id).name == name; });
  return found != inputs_.end() ? *found : no_value;
}

ValueId Graph::find_output(std::string_view name) const {
  const auto found = std::ranges::find(outputs_, name, &GraphOutput::name);
  return found != outputs_.end() ? found->value : no_value;
}

bool Graph::is_output(ValueId id) const { return std::ranges::count(outputs_, id, &GraphOutput::value) > 0; }

std::vector<TensorType> Graph::types_of(const std::vector<ValueId>& ids) const {
  std::vector<TensorType> types;
  types.reserve(ids.size());
  for (const ValueId id : ids) types.push_back(type(id));
  return types;
}

std::vector<NodeId> Graph::live_nodes() const {
  std::vector<bool> seen(nodes_.size());
  std::vector<NodeId> live;
  std::vector<ValueId> pending = kept_;
  for (const GraphOutput& output : outputs_) pending.push_back(output.value);
  while (!pending.empty()) {
    const NodeId producer = value(pending.back()).producer;
    pending.pop_back();
    if (producer == no_node || seen[producer]) continue;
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
    for (const ValueId input : nodes_[id].inputs) {
      if (input != no_value) users[input].push_back(id);
    }
  }
  return users;
}

ValueId Graph::owner(ValueId id) const {
  while (value(id).storage == Storage::view) id = value(id).base;
  return id;
}

}  // namespace infer_dist
