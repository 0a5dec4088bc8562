#include "core/passes/tensor/fuse_pointwise.h"

#include <algorithm>
#include <map>

#include "core/passes/tensor/rewriter.h"

namespace infer_dist {
namespace {

// Writes the program of a node, with that of one of its inputs' producers in place of the load.
class ProgramJoiner {
 public:
  ProgramJoiner(const Rewriter& r, const Node& node, ValueId inlined) : rewriter_(r), inlined_(inlined) {
    append(node);
  }

  bool fits() const {
    return joined_.program.size() <= op::Pointwise::most_instructions && inputs_.size() <= op::most_operands;
  }
  size_t input_count() const { return inputs_.size(); }

  Tensor emit(Rewriter& r) const {
    std::vector<Tensor> inputs;
    inputs.reserve(inputs_.size());
    for (const ValueId id : inputs_) inputs.push_back(r[id]);
    return apply_op(joined_, inputs);
  }

 private:
  // These return the index of the instruction that gives the value.
  uint8_t append(const Node& node) {
    std::vector<uint8_t> moved;
    for (Instruction step : node.op.as<op::Pointwise>().program) {
      for (uint8_t& operand : std::span(step.operands).first(arity_of(step.code))) operand = moved[operand];
      moved.push_back(step.code == Opcode::load ? load(node.inputs[step.operands[0]]) : push(step));
    }
    return moved.back();
  }

  uint8_t load(ValueId id) {
    if (const auto found = loaded_.find(id); found != loaded_.end()) return found->second;
    const Value& value = rewriter_.old().value(id);
    if (id == inlined_) return loaded_[id] = append(rewriter_.old().node(value.producer));
    if (const std::optional<Scalar> constant = rewriter_.scalar(id))
      return loaded_[id] = push({Opcode::constant, {}, value.type.dtype, *constant});
    inputs_.push_back(id);
    return loaded_[id] = push({Opcode::load, {static_cast<uint8_t>(inputs_.size() - 1)}, value.type.dtype});
  }

  uint8_t push(const Instruction& step) {
    joined_.program.push_back(step);
    return static_cast<uint8_t>(joined_.program.size() - 1);
  }

  const Rewriter& rewriter_;
  ValueId inlined_;
  op::Pointwise joined_;
  std::vector<ValueId> inputs_;
  std::map<ValueId, uint8_t> loaded_;
};

Tensor join_pointwise(Rewriter& r, const Node& node) {
  if (!node.op.is<op::Pointwise>()) return {};
  for (const ValueId id : node.inputs) {
    const Value& input = r.old().value(id);
    if (input.producer == no_node || input.foldable || !r.has_one_reader(id) ||
        !r.old().node(input.producer).op.is<op::Pointwise>())
      continue;
    if (const ProgramJoiner joiner(r, node, id); joiner.fits()) return joiner.emit(r);
  }
  const ProgramJoiner alone(r, node, no_value);
  const size_t given = node.inputs.size() - std::ranges::count(node.inputs, no_value);
  return alone.input_count() < given ? alone.emit(r) : Tensor();
}

}  // namespace

void fuse_pointwise(Graph& graph, const Evaluator& evaluate) {
  rewrite_fully(graph, evaluate, join_pointwise);
}

}  // namespace infer_dist
