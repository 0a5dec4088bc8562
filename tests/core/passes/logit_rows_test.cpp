#include <gmock/gmock.h>

#include "tests/core/small_graphs.h"

namespace infer_dist {
namespace {

// `build_decoder` runs the pass.
TEST(KeepLogitRows, OnlyWhatFollowsTheLastAttentionLosesRows) {
  const Graph graph = small_llama();
  std::vector<std::string> narrowed;
  for (const NodeId id : graph.live_nodes()) {
    const Node& node = graph.node(id);
    if (node.op.is<op::Linear>() && graph.value(node.outputs[0]).type.rows() == symbol::logit_rows)
      narrowed.push_back(node.name);
  }
  EXPECT_THAT(narrowed, testing::ElementsAre("layers.1.self_attn.o_proj", "layers.1.mlp.gate_proj",
                                             "layers.1.mlp.up_proj", "layers.1.mlp.down_proj", "head"));
  EXPECT_EQ(count_ops(graph).at("select_rows"), 2);  // the residual stream, and attention's output
}

}  // namespace
}  // namespace infer_dist
