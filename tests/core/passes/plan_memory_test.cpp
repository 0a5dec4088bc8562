#include <gtest/gtest.h>

#include <algorithm>
#include <set>

#include "core/ops/collectives.h"
#include "core/passes/sort.h"
#include "core/program/memory.h"
#include "tests/core/small_graphs.h"
#include "tests/support/random.h"

namespace infer_dist {
namespace {

Sizes ten_tokens() { return small_bounds({10, 2, 4}); }

// Linears, views, views of views, sums and collectives, each reading any earlier value.
Graph random_graph(Dice& dice) {
  Graph graph;
  std::vector<ValueId> values = {graph.add_state("x", token_rows(32))};
  const auto resize = [&](ValueId x, int64_t width) {
    return graph.apply("linear", op::Linear{},
                       {x, add_matrix(graph, "w", width, graph.value(x).type.columns())});
  };
  for (int i = 0; i < 25; ++i) {
    const ValueId last = values.back();
    const int64_t width = graph.value(last).type.columns();
    const ValueId earlier = values[dice.between(0, i)];
    switch (dice.between(0, 3)) {
      case 0: values.push_back(resize(last, dice.between(1, 90))); break;
      case 1: values.push_back(graph.apply("view", op::Slice::columns({width / 3, width}), {last})); break;
      case 2: values.push_back(graph.apply("sum", op::AllReduce{"g"}, {resize(last, width)})); break;
      default: values.push_back(graph.apply("add", op::Add{}, {last, resize(earlier, width)}));
    }
  }
  graph.set_outputs({{"y", values.back()}});
  return graph;
}

// What must be intact while the node at `position` runs.
std::vector<Allocation> live_allocations(const Graph& graph, std::span<const NodeId> order,
                                         const MemoryPlan& plan, size_t position) {
  std::set<ValueId> written;
  std::set<ValueId> needed = {graph.owner(graph.outputs()[0].value)};
  for (size_t i = 0; i < order.size(); ++i) {
    const Node& node = graph.node(order[i]);
    for (const ValueId input : node.inputs) {
      const bool lasting = input != no_value && graph.value(input).producer == no_node;
      if (lasting) written.insert(input);
      if (lasting || i >= position) needed.insert(graph.owner(input));
    }
    if (i <= position) written.insert(node.outputs.begin(), node.outputs.end());
    if (i == position) needed.insert(graph.owner(node.outputs[0]));
  }
  std::vector<Allocation> live = {plan.workspaces[order[position]]};
  for (const ValueId id : needed) {
    if (!written.contains(id)) continue;
    EXPECT_GE(plan.values[id].bytes, graph.type(id).elements(ten_tokens()) * 4);
    live.push_back(plan.values[id]);
  }
  return live;
}

TEST(PlanMemory, NothingLiveOverlaps) {
  for (uint64_t seed = 0; seed < 25; ++seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    Dice dice(seed);
    const Graph graph = random_graph(dice);
    const std::vector<NodeId> order = sort_nodes(graph);
    const MemoryPlan plan = plan_memory(graph, order, ten_tokens(), TestTarget(37));
    for (size_t position = 0; position < order.size(); ++position) {
      std::vector<Allocation> live = live_allocations(graph, order, plan, position);
      ASSERT_GE(live[0].bytes, graph.value(graph.node(order[position]).inputs[0]).type.columns() * 37);
      std::ranges::sort(live, {}, &Allocation::offset);
      std::map<Arena, int64_t> ends;
      for (const Allocation& allocation : live) {
        ASSERT_EQ(allocation.offset % Memory::alignment, 0);
        ASSERT_GE(allocation.offset, ends[allocation.arena]) << "position " << position;
        ends[allocation.arena] = allocation.offset + allocation.bytes;
        ASSERT_LE(ends[allocation.arena], plan.bytes(allocation.arena));
      }
    }
  }
}

TEST(PlanMemory, ARowOfNodesNeedsRoomForTwoValues) {
  Graph graph;
  ValueId x = add_tokens(graph, "x", 64);
  for (int i = 0; i < 20; ++i) x = graph.apply("link", op::Activation{}, {x});
  graph.set_outputs({{"y", x}});
  add_matrix(graph, "unused", 8, 8);
  const MemoryPlan plan = plan_memory(graph, sort_nodes(graph), ten_tokens(), TestTarget());
  EXPECT_EQ(plan.bytes(Arena::activations), 2 * 10 * 64 * 4);
  EXPECT_EQ(plan.bytes(Arena::weights), 0);
}

TEST(PlanMemory, ACacheMayExceedFourGibibytes) {
  const Graph graph = small_llama();
  const int64_t pages = int64_t{1} << 24;
  const MemoryPlan plan =
      plan_memory(graph, sort_nodes(graph), small_bounds({10, 2, 4}, pages), TestTarget());
  // K and V of two layers, for 16 tokens of three heads of 8 floats. The slots and the page table follow.
  EXPECT_EQ(plan.bytes(Arena::state), pages * 2 * 2 * 16 * 3 * 8 * 4 + 2 * Memory::alignment);
}

}  // namespace
}  // namespace infer_dist
