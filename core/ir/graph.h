#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/ir/op.h"
#include "core/ir/value.h"

namespace infer_dist {

// The first section of every graph. In a decoder it is the forward pass. The comment on Graph explains
// sections.
constexpr auto main_section = "main";

// A copy of a node whose op is a `Kind`, with its operands as named fields. Unlike a reference to a Node, it
// stays valid when nodes are added to the graph.
template <typename Kind>
struct NodeOf {
  std::string name;
  Kind op;
  InputsOf<Kind, ValueId> in;
  OutputsOf<Kind, ValueId> out;
};

struct Node {
  std::string name;
  Op op;
  std::vector<ValueId> inputs;  // in the order of the op's fields; `no_value` where one is absent
  std::vector<ValueId> outputs;
  int32_t section = 0;  // an index into Graph::sections

  // Empty if the op is of another kind.
  template <typename Kind>
  std::optional<NodeOf<Kind>> match() const {
    if (!op.is<Kind>()) return std::nullopt;
    return NodeOf<Kind>{name, op.as<Kind>(), name_operands<InputsOf<Kind, ValueId>>(inputs),
                        name_operands<OutputsOf<Kind, ValueId>>(outputs)};
  }
};

struct GraphOutput {
  std::string name;
  ValueId value = no_value;
};

// A function from named inputs to named outputs, in SSA form. It may also read weights and update state.
//
// The nodes are divided into *sections*: named runs of nodes that the caller launches separately, in order.
// The caller may skip a section that only updates values in place, such as logits processing.
//
// A pass rewrites the graph by adding nodes and redirecting uses. Nothing is removed: a node that the outputs
// no longer depend on is dead, and `live_nodes` leaves it out. Adding a value or a node invalidates
// references to all others.
class Graph {
 public:
  ValueId add_input(std::string name, TensorType type);
  ValueId add_weight(std::string name, WeightSpec spec, std::optional<Axis> row_axis = {});
  ValueId add_constant(std::string name, HostTensor tensor);
  ValueId add_constant_row(std::string name, const std::vector<float>& row);  // a [1, size] matrix
  ValueId add_resident(std::string name, TensorType type, void* address);
  ValueId add_state(std::string name, TensorType type);

  // Adds a node, infers its outputs' types, and returns the outputs. If the op rejects the inputs' types, the
  // error names the node.
  std::vector<ValueId> add_node(const std::string& name, Op op, std::vector<ValueId> inputs);
  // Like `add_node`, with the inputs and outputs as named fields.
  template <OpDefinition Kind>
  OutputsOf<Kind, ValueId> add(const std::string& name, const Kind& op, const InputsOf<Kind, ValueId>& in) {
    return name_operands<OutputsOf<Kind, ValueId>>(add_node(name, op, list_operands<ValueId>(in)));
  }
  // Like `add`, but returns only the first output.
  template <OpDefinition Kind>
  ValueId apply(const std::string& name, const Kind& op, const InputsOf<Kind, ValueId>& in) {
    return add_node(name, op, list_operands<ValueId>(in)).at(0);
  }

  // Nodes added from now on belong to this section. A new name is appended to the sections.
  void enter_section(std::string_view name);
  // Enters the section of node `id`, so that a pass can add that node's replacement to the same section.
  void enter_section_of(NodeId id) { section_ = node(id).section; }
  const std::vector<std::string>& sections() const { return sections_; }

  // The name that a Tensor (core/ops/tensor/tensor.h) gives to the nodes that it adds.
  const std::string& scope() const { return scope_; }
  void set_scope(std::string name) { scope_ = std::move(name); }

  // Keeps the producer of `id` live even if no output depends on it, as a collective must be.
  void keep(ValueId id) { kept_.push_back(id); }
  const std::vector<ValueId>& kept() const { return kept_; }

  void replace_uses(ValueId from, ValueId to);
  // Gives a node other attributes or inputs, which must leave the types of its outputs as they are.
  template <OpDefinition Kind>
  void update_node(NodeId id, const Kind& op, const InputsOf<Kind, ValueId>& in) {
    replace_node(id, op, list_operands<ValueId>(in));
  }

  const std::vector<ValueId>& inputs() const { return inputs_; }
  const std::vector<GraphOutput>& outputs() const { return outputs_; }
  void set_outputs(std::vector<GraphOutput> outputs) { outputs_ = std::move(outputs); }
  // Both give `no_value` if the graph has no input or output of that name.
  ValueId find_input(std::string_view name) const;
  ValueId find_output(std::string_view name) const;
  bool is_output(ValueId id) const;

  const Value& value(ValueId id) const { return values_.at(id); }
  const TensorType& type(ValueId id) const { return value(id).type; }
  const Node& node(NodeId id) const { return nodes_.at(id); }
  ValueId value_count() const { return static_cast<ValueId>(values_.size()); }
  NodeId node_count() const { return static_cast<NodeId>(nodes_.size()); }

  std::vector<TensorType> types_of(const std::vector<ValueId>& ids) const;
  // The node that computes value `id`. Empty if there is none, or if its op is not a `Kind`.
  template <typename Kind>
  std::optional<NodeOf<Kind>> match_producer(ValueId id) const {
    return value(id).producer != no_node ? node(value(id).producer).template match<Kind>() : std::nullopt;
  }
  // The nodes that the outputs and the kept values depend on, in the order of their ids.
  std::vector<NodeId> live_nodes() const;
  // For each value, the live nodes that read it, in the order of their ids.
  std::vector<std::vector<NodeId>> users() const;
  // The value whose memory holds `id`: the base of a view, followed through any further views, and otherwise
  // `id` itself.
  ValueId owner(ValueId id) const;

 private:
  ValueId add_value(Value value);
  void replace_node(NodeId id, Op op, std::vector<ValueId> inputs);
  std::vector<OutputType> infer(const std::string& name, const Op& op,
                                const std::vector<ValueId>& inputs) const;

  std::vector<Value> values_ = std::vector<Value>(1);  // the first is `no_value`
  std::vector<Node> nodes_;
  std::vector<ValueId> inputs_;
  std::vector<GraphOutput> outputs_;
  std::vector<std::string> sections_ = {main_section};
  int32_t section_ = 0;
  std::vector<ValueId> kept_;
  std::string scope_;
};

}  // namespace infer_dist
