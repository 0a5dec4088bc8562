#include "core/passes/tensor/simplify.h"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>

#include "core/ops/tensor/indexing.h"
#include "core/ops/tensor/views.h"
#include "core/passes/tensor/rewriter.h"

namespace infer_dist {

std::string constant_key(const HostTensor& constant) {
  constexpr int64_t small_bytes = 256;
  std::string key = describe(constant.type());
  if (constant.bytes() > small_bytes) return fmt::format("{}@{}", key, fmt::ptr(constant.data.get()));
  return key.append(reinterpret_cast<const char*>(constant.data.get()), constant.bytes());
}

void merge_duplicates(Graph& graph, const Evaluator& evaluate) {
  std::unordered_map<std::string, Tensor> constants;
  std::unordered_map<std::string, Tensor> results;
  const auto merge = [&](Rewriter& r, const Node& node) {
    std::vector<Tensor> inputs = r.inputs_of(node);
    std::string key = node.op.name() + (" " + node.op.attributes());
    for (Tensor& input : inputs) {
      if (const Value& value = r.graph().value(input.id()); value.storage == Storage::constant)
        input = constants.try_emplace(constant_key(value.constant), input).first->second;
      key += fmt::format(" %{}", input.id());
    }
    const bool has_one_output = std::ranges::count(node.outputs, no_value) + 1 == std::ssize(node.outputs);
    const bool has_effect =
        node.op.is_collective() || r.old().value(node.outputs[0]).storage == Storage::view;
    if (!has_one_output || has_effect) return r.copy(node, inputs);
    Tensor& result = results[key];
    if (!result) result = r.copy(node, inputs);
    return result;
  };
  rewrite(graph, evaluate, merge, {.visits_foldable = true});
}

void sink_transposes(Graph& graph, const Evaluator& evaluate) {
  rewrite(graph, evaluate, [](Rewriter& r, const Node& node) -> Tensor {
    if (!node.op.is<op::Pointwise, op::Concat>()) return {};
    std::vector<Tensor> inputs = r.inputs_of(node);
    std::erase_if(inputs, [](const Tensor& input) { return !input; });
    // The first input that is neither constant nor repeated decides the layout of the result.
    const auto leader = std::ranges::find_if(inputs, [](const Tensor& input) {
      return !input.is_foldable() && input.unexpanded().id() == input.id();
    });
    if (leader == inputs.end()) return {};
    const auto transpose = r.graph().match_producer<op::Transpose>(leader->id());
    if (!transpose) return {};
    for (Tensor& input : inputs) input = input.transpose(transpose->op.inverse());
    const Extents& order = transpose->op.order;
    if (node.op.is<op::Concat>())
      return concat(inputs, order[node.op.as<op::Concat>().axis]).transpose(order);
    return apply_op(node.op.as<op::Pointwise>(), inputs).transpose(order);
  });
}

}  // namespace infer_dist
