#pragma once

#include <array>
#include <functional>
#include <optional>
#include <vector>

#include "core/ir/evaluator.h"
#include "core/ops/tensor/tensor.h"

namespace infer_dist {

// Copies a graph of tensor ops node by node, and lets a rule put something else in a node's place. The rule
// matches patterns in the old graph, whose values it knows by ValueId, and builds in the new one, whose
// values are Tensors.
//
// Nodes keep their order. So ranks issue their collectives in the same order even if they rewrite
// differently.
class Rewriter {
 public:
  // Returns the new value of the node's first output, or an absent Tensor to have the node copied.
  using Rule = std::function<Tensor(Rewriter&, const Node&)>;

  struct Options {
    bool visits_foldable = false;                 // by default, nodes that compute constants are only copied
    std::function<Tensor(const Tensor&)> finish;  // applied to each of the new graph's outputs
  };

  Rewriter(const Graph& old, const Evaluator& evaluate);
  Graph run(const Rule& rule, const Options& options);
  bool has_changed() const { return has_changed_; }

  const Graph& old() const { return old_; }
  Graph& graph() { return graph_; }
  const Evaluator& evaluator() const { return evaluate_; }

  // The new value for an old one. All foldable values have one from the start.
  Tensor operator[](ValueId id);
  std::vector<Tensor> inputs_of(const Node& node);
  // Gives later readers of `id` another value. A node whose first output has a value already is skipped.
  void remap(ValueId id, const Tensor& value) { mapped_[id] = value.id(); }
  // Adds the node's op with these inputs, maps all its outputs, and returns the first.
  Tensor copy(const Node& node, const std::vector<Tensor>& inputs);

  // The live nodes that read a value, each once.
  const std::vector<NodeId>& readers(ValueId id) const { return readers_[id]; }
  bool has_one_reader(ValueId id) const { return readers(id).size() == 1 && !old_.is_output(id); }

  // The operands of the Pointwise that computes `id`, if its whole program is this opcode.
  std::optional<std::array<ValueId, 3>> operands(ValueId id, Opcode code) const;
  ValueId unexpanded(ValueId id) const;
  // The element of a constant that has only one, which may be repeated by an Expand.
  std::optional<Scalar> scalar(ValueId id) const;
  std::optional<float> float_scalar(ValueId id) const;

 private:
  Tensor copy_unchanged(const Node& node);

  const Graph& old_;
  const Evaluator& evaluate_;
  Graph graph_;
  std::vector<ValueId> mapped_;  // by old ValueId
  std::vector<std::vector<NodeId>> readers_;
  bool has_changed_ = false;
};

// Rewrites the graph once, and returns whether the rule replaced any node.
bool rewrite(Graph& graph, const Evaluator& evaluate, const Rewriter::Rule& rule,
             const Rewriter::Options& options = {});
// Repeats `rewrite` until the rule finds nothing more.
void rewrite_fully(Graph& graph, const Evaluator& evaluate, const Rewriter::Rule& rule);

}  // namespace infer_dist
