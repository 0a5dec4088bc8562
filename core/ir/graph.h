#pragma once

#include <string>
#include <vector>

#include "core/ir/value.h"
#include "core/ops/ops.h"

namespace infer_dist {

struct Node {
  std::string name;
  Op op;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
};

// Each value is written once. A rewrite adds nodes and redirects uses; what the result no longer depends
// on stays in the lists, but is not live. Adding invalidates references to values and nodes.
class Graph {
 public:
  ValueId add_weight(std::string name, WeightSpec spec, std::optional<Axis> row_axis = {});
  ValueId add_constant(std::string name, std::vector<float> row);
  ValueId add_state(std::string name, const MatrixType& type);

  // Infers the outputs. Inputs that do not suit the op are an error that names the node.
  std::vector<ValueId> add_node(const std::string& name, Op op, std::vector<ValueId> inputs);
  // For an op with one output.
  ValueId apply(const std::string& name, Op op, std::vector<ValueId> inputs);

  void replace_uses(ValueId from, ValueId to);
  // Changes attributes of a node that do not bear on the types of its outputs.
  void replace_op(NodeId id, Op op) { nodes_.at(id).op = std::move(op); }

  void set_result(ValueId value) { result_ = value; }
  ValueId result() const { return result_; }

  const Value& value(ValueId id) const { return values_.at(id); }
  const Node& node(NodeId id) const { return nodes_.at(id); }
  ValueId value_count() const { return static_cast<ValueId>(values_.size()); }
  NodeId node_count() const { return static_cast<NodeId>(nodes_.size()); }

  std::vector<MatrixType> types_of(const std::vector<ValueId>& ids) const;
  // The nodes that the result depends on, by id.
  std::vector<NodeId> live_nodes() const;
  // For each value, the live nodes that read it, by id.
  std::vector<std::vector<NodeId>> users() const;
  // The value that owns the memory of `id`: itself, unless it is a view.
  ValueId owner(ValueId id) const;

 private:
  ValueId add_value(Value value);

  std::vector<Value> values_;
  std::vector<Node> nodes_;
  ValueId result_ = no_id;
};

}  // namespace infer_dist
