#include "core/passes/chain.h"

#include <algorithm>

namespace infer_dist {
namespace {

// Looks at the nodes that need a kernel, by their index among those. Past either end nothing matches.
class ChainFinder {
 public:
  ChainFinder(const Graph& graph, std::span<const NodeId> order)
      : graph_(graph), order_(order), users_(graph.users()) {
    for (int64_t position = 0; position < std::ssize(order); ++position) {
      if (!std::holds_alternative<op::Columns>(graph.node(order[position]).op))
        positions_.push_back(position);
    }
  }

  std::vector<Range> find() const {
    std::vector<Range> chains;
    for (int64_t index = 0; index < std::ssize(positions_);) {
      const int64_t end = std::max({end_of_product(index), end_of_heads(index), end_of_routing(index)});
      if (end > index + 1) chains.push_back({positions_[index], positions_[end - 1] + 1});
      index = std::max(end, index + 1);
    }
    return chains;
  }

 private:
  // Each of these gives the end of such a chain from `first` on, or else `first`.
  int64_t end_of_product(int64_t first) const {
    int64_t index = first;
    if (is<op::Norm, op::AddNorm>(index) && (feeds(index, index + 1) || is_read_by_logits(index))) ++index;
    if (is<op::Quantize>(index) && feeds(index, index + 1)) ++index;
    if (!is<op::Linear, op::ScaledLinear>(index)) return first;
    if (!is<op::Activation, op::GatedActivation, op::RotaryAppend>(index + 1) || !feeds(index, index + 1))
      return index + 1;
    const int64_t end = index + 2;
    const bool goes_on = !is<op::RotaryAppend>(end - 1) && is<op::Quantize>(end) && feeds(end - 1, end);
    return goes_on ? end_of_product(end) : end;
  }

  int64_t end_of_heads(int64_t first) const {
    const bool matches = is<op::GroupedNorm>(first) && is<op::GroupedNorm>(first + 1) &&
                         is<op::RotaryAppend>(first + 2) && feeds(first, first + 2) &&
                         feeds(first + 1, first + 2) && node(first + 2).inputs[0] == node(first).outputs[0] &&
                         node(first + 2).inputs[3] == node(first + 1).outputs[0];
    return matches ? first + 3 : first;
  }

  int64_t end_of_routing(int64_t first) const {
    const bool matches = is<op::Route>(first) && is<op::GroupRoutes>(first + 1) &&
                         node(first + 1).inputs[0] == node(first).outputs[0];
    if (!matches) return first;
    const int64_t gated = first + 2;
    const bool is_whole = is<op::ExpertLinear>(gated) && node(gated).inputs.size() == 5 &&
                          is<op::ExpertLinear>(gated + 1) && is<op::SumExperts>(gated + 2) &&
                          feeds(gated, gated + 1) && feeds(gated + 1, gated + 2) &&
                          is_read_within(first, gated + 3) && is_read_within(first + 1, gated + 3);
    return is_whole ? gated + 3 : gated;
  }

  const Node& node(int64_t index) const { return graph_.node(order_[positions_[index]]); }

  template <typename... Kinds>
  bool is(int64_t index) const {
    return index < std::ssize(positions_) && (std::holds_alternative<Kinds>(node(index).op) || ...);
  }

  bool is_read_by_logits(int64_t norm) const {
    return is<op::Linear>(norm + 1) && std::get<op::Linear>(node(norm + 1).op).float32_output &&
           node(norm + 1).inputs[0] == node(norm).outputs.back();
  }

  // Whether `reader` alone reads what a node makes, but for the sum of an AddNorm. A product or a Quantize
  // has to take it whole, as its x.
  bool feeds(int64_t index, int64_t reader) const {
    if (reader >= std::ssize(positions_)) return false;
    const auto made = std::span(node(index).outputs).subspan(is<op::AddNorm>(index) ? 1 : 0);
    if (is<op::Linear, op::ScaledLinear, op::Quantize>(reader) && node(reader).inputs[0] != made[0])
      return false;
    return std::ranges::all_of(
        made, [&](ValueId value) { return read_only_by(value, order_[positions_[reader]]); });
  }

  bool is_read_within(int64_t index, int64_t end) const {
    const auto later = order_.subspan(positions_[index], positions_[end - 1] + 1 - positions_[index]);
    return std::ranges::all_of(node(index).outputs, [&](ValueId value) {
      return std::ranges::all_of(users_[value], [&](NodeId id) { return std::ranges::count(later, id) > 0; });
    });
  }

  // Views of it too.
  bool read_only_by(ValueId value, NodeId reader) const {
    return value != graph_.result() && std::ranges::all_of(users_[value], [&](NodeId id) {
             const Node& user = graph_.node(id);
             return std::holds_alternative<op::Columns>(user.op) ? read_only_by(user.outputs[0], reader)
                                                                 : id == reader;
           });
  }

  const Graph& graph_;
  std::span<const NodeId> order_;
  std::vector<std::vector<NodeId>> users_;
  std::vector<int64_t> positions_;  // in the order
};

}  // namespace

std::vector<Range> find_chains(const Graph& graph, std::span<const NodeId> order) {
  return ChainFinder(graph, order).find();
}

}  // namespace infer_dist
