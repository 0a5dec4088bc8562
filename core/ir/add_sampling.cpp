#include "core/ir/add_sampling.h"

namespace infer_dist {

void add_sampling(Graph& graph, ValueId logits, int32_t vocabulary, ValueId positions, ValueId slots) {
  const std::vector<ValueId> processed =
      graph.add_node("process_logits", op::ProcessLogits{{0, vocabulary}}, {logits});
  const ValueId drawn = graph.apply("sample", op::Sample{vocabulary}, {processed[0], positions, slots});
  graph.set_result(graph.apply("rescore", op::Rescore{vocabulary}, {processed[1], drawn}));
}

}  // namespace infer_dist
