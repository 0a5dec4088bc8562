#include <algorithm>

#include "core/ops/elementwise.h"
#include "core/ops/linear.h"
#include "core/ops/moe.h"
#include "core/ops/norm.h"
#include "core/ops/quantize.h"
#include "core/ops/rope.h"
#include "kernels/backends/cuda_fusion.h"

namespace infer_dist::kernels {
namespace {

// Finds fusion groups by pattern matching. An `index` here counts only the nodes that need a kernel, so it
// skips views. Nothing matches at an index past the last node.
class FusionGroupFinder {
 public:
  FusionGroupFinder(const Graph& graph, std::span<const NodeId> order)
      : graph_(graph), order_(order), users_(graph.users()) {
    for (int64_t position = 0; position < std::ssize(order); ++position) {
      if (!graph.node(order[position]).op.is_view()) positions_.push_back(position);
    }
  }

  std::vector<Range> find() const {
    std::vector<Range> groups;
    for (int64_t index = 0; index < std::ssize(positions_);) {
      const int64_t end = std::max({end_of_gemms(index), end_of_qk_norms(index), end_of_moe(index)});
      if (end > index + 1) groups.push_back({positions_[index], positions_[end - 1] + 1});
      index = std::max(end, index + 1);
    }
    return groups;
  }

 private:
  // Each `end_of_` function matches one pattern at index `first`. It returns the index after the pattern's
  // last node, or `first` if there is no match.
  int64_t end_of_gemms(int64_t first) const {
    int64_t index = first;
    if (const auto norm = match<op::Norm>(index)) {
      const auto linear = match<op::Linear>(index + 1);
      // A float32 output marks a router or an LM head. A router's Norm is also read by the experts, which is
      // allowed because the GEMV's prologue stores the normalised row for such a layer.
      const bool gives_logits =
          linear && linear->op.output_dtype == DType::float32 && linear->in.x == norm->out.y;
      if (gives_logits || is_sole_x(norm->out.y, index + 1)) ++index;
    }
    if (const auto quantize = match<op::Quantize>(index);
        quantize && is_sole_x(quantize->out.elements, index + 1))
      ++index;
    const auto linear = match<op::Linear>(index);
    if (!linear) return first;

    const auto activation = match<op::Activation>(index + 1);
    const auto append = match<op::AppendKv>(index + 1);
    const bool has_epilogue = activation || (append && append->in.q != no_value);
    if (!has_epilogue || !is_read_only_by(linear->out.y, {index + 1, index + 2})) return index + 1;
    const int64_t end = index + 2;
    return activation && match<op::Quantize>(end) && is_sole_x(activation->out.y, end) ? end_of_gemms(end)
                                                                                       : end;
  }

  int64_t end_of_qk_norms(int64_t first) const {
    const auto q = match<op::Norm>(first);
    const auto k = match<op::Norm>(first + 1);
    const auto append = match<op::AppendKv>(first + 2);
    const Range reader{first + 2, first + 3};
    const bool matches = q && k && append && append->in.q == q->out.y && append->in.k == k->out.y &&
                         is_read_only_by(q->out.y, reader) && is_read_only_by(k->out.y, reader);
    return matches ? reader.end : first;
  }

  int64_t end_of_moe(int64_t first) const {
    const auto route = match<op::Route>(first);
    const auto sort = match<op::GroupRoutes>(first + 1);
    if (!route || !sort || sort->in.choices != route->out.choices) return first;
    const auto gate_up = match<op::ExpertLinear>(first + 2);
    const auto down = match<op::ExpertLinear>(first + 3);
    const auto sum = match<op::SumExperts>(first + 4);
    if (!gate_up || !down || !sum || gate_up->in.up == no_value || down->in.up != no_value ||
        down->in.x != gate_up->out.y || sum->in.x != down->out.y)
      return first + 2;
    const auto is_internal = [&](ValueId value) { return is_read_only_by(value, {first, first + 5}); };
    const std::vector internal{route->out.choices, route->out.weights, sort->out.routes,
                               sort->out.ends,     gate_up->out.y,     down->out.y};
    return std::ranges::all_of(internal, is_internal) ? first + 5 : first + 2;
  }

  template <typename Kind>
  std::optional<NodeOf<Kind>> match(int64_t index) const {
    if (index >= std::ssize(positions_)) return std::nullopt;
    return graph_.node(order_[positions_[index]]).template match<Kind>();
  }

  // Whether `reader` is a Linear or a Quantize that takes all of `value` as its x, and nothing else reads it.
  bool is_sole_x(ValueId value, int64_t reader) const {
    const auto linear = match<op::Linear>(reader);
    const auto quantize = match<op::Quantize>(reader);
    return ((linear && linear->in.x == value) || (quantize && quantize->in.x == value)) &&
           is_read_only_by(value, {reader, reader + 1});
  }

  // Whether only the nodes with these indices read `value` and its views.
  bool is_read_only_by(ValueId value, Range readers) const {
    const auto allowed = std::span(positions_).subspan(readers.begin, readers.size());
    return !graph_.is_output(value) && std::ranges::all_of(users_[value], [&](NodeId id) {
      const Node& user = graph_.node(id);
      if (user.op.is_view()) return is_read_only_by(user.outputs[0], readers);
      return std::ranges::any_of(allowed, [&](int64_t position) { return order_[position] == id; });
    });
  }

  const Graph& graph_;
  std::span<const NodeId> order_;
  std::vector<std::vector<NodeId>> users_;
  std::vector<int64_t> positions_;  // for each index, the node's position in `order_`
};

}  // namespace

std::vector<Range> find_cuda_fusion_groups(const Graph& graph, std::span<const NodeId> order) {
  return FusionGroupFinder(graph, order).find();
}

}  // namespace infer_dist::kernels
