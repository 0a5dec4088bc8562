#include "core/passes/isolate.h"

#include <algorithm>

#include "core/ops/collectives.h"
#include "core/ops/sample.h"
#include "core/ops/step.h"
#include "core/passes/add_sampling.h"

namespace infer_dist {

int32_t isolate_first_rank(Graph& graph, int32_t vocabulary) {
  std::optional<NodeOf<op::BeginStep>> begin;
  ValueId logits = no_value;
  for (const NodeId id : graph.live_nodes()) {
    const Node& node = graph.node(id);
    if (const auto reduce = node.match<op::AllReduce>()) graph.replace_uses(reduce->out.y, reduce->in.x);
    if (const auto process = node.match<op::ProcessLogits>()) logits = process->in.logits;
    if (!begin) begin = node.match<op::BeginStep>();
  }
  const auto own = static_cast<int32_t>(std::min<int64_t>(vocabulary, graph.type(logits).columns()));
  add_sampling(graph, logits, own, begin->out.positions, begin->in.slots);
  return own;
}

}  // namespace infer_dist
