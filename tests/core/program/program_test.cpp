#include "core/program/program.h"

#include "core/ops/candidates.h"
#include "core/ops/collectives.h"
#include "core/ops/sample.h"
#include "core/passes/fuse.h"
#include "core/passes/partition.h"
#include "core/passes/sort.h"
#include "kernels/backends/cpu_backend.h"
#include "tests/core/small_graphs.h"
#include "tests/support/errors.h"
#include "tests/support/mock_communicator.h"
#include "tests/support/recording_backend.h"
#include "tests/support/thread_ranks.h"

namespace infer_dist {
namespace {

using testing::_;

Program make_program(const Graph& graph, Backend& backend) {
  const std::vector<NodeId> order = sort_nodes(graph);
  return {graph, order, plan_memory(graph, order, small_bounds({16, 4, 8}), backend), backend};
}

// For a backend that reads no input.
void run_section(const Program& program, const Graph& graph, const char* section, const Bucket& bucket) {
  const std::vector<void*> inputs(graph.inputs().size());
  program.run(section, {sizes_of(bucket), inputs});
}

TEST(ProgramTest, RunsAGraphThatIsNoDecoderAsAFunctionOfItsInputs) {
  constexpr Symbol batch{0, "N"};
  Graph graph;
  const ValueId a = graph.add_input("a", matrix_type(DType::float32, batch, 2));
  const ValueId b = graph.add_input("b", matrix_type(DType::float32, batch, 3));
  const ValueId sum =
      graph.apply("sum", op::Add{}, {a, graph.apply("tail", op::Slice::columns({1, 3}), {b})});
  graph.enter_section("extra");
  graph.set_outputs({{"sum", sum}, {"twice", graph.apply("twice", op::Scale{2}, {sum})}});
  const std::unique_ptr<Backend> cpu = kernels::make_cpu_backend(1);
  Sizes sizes;
  sizes.set(batch, 2);
  const std::vector<NodeId> order = sort_nodes(graph);
  Program program(graph, order, plan_memory(graph, order, sizes, *cpu), *cpu);
  program.bind({&sizes, 1}, {});
  const auto output = [&](const char* name) {
    const auto* values = static_cast<const float*>(program.operand(graph.find_output(name)).data);
    return std::vector(values, values + 4);
  };

  std::vector<float> first = {1, 2, 3, 4};
  std::vector<float> second = {0, 10, 20, 0, 30, 40};
  const std::vector<void*> inputs = {first.data(), second.data()};
  program.run(main_section, {sizes, inputs});
  program.run("extra", {sizes, inputs});
  EXPECT_THAT(output("twice"), testing::ElementsAre(22, 44, 66, 88));

  // One row, from other addresses, and without the second section.
  sizes.set(batch, 1);
  const std::vector<void*> later_rows = {first.data() + 2, second.data()};
  program.run(main_section, {sizes, later_rows});
  EXPECT_THAT(output("sum"), testing::ElementsAre(13, 24, 33, 44));
  EXPECT_EQ(output("twice")[0], 22);
  EXPECT_THAT([&] { program.run("absent", {sizes, inputs}); }, throws_naming("no section absent"));
  EXPECT_THAT([&] { program.run(main_section, {sizes}); }, throws_naming("takes 2 inputs, not 0"));
}

TEST(ProgramTest, ShowsTheBackendTheNodesThatFollowEachOne) {
  struct LookingAhead final : RecordingBackend {
    std::vector<BoundKernel> bind(std::span<const Binding> group, const BindContext& context) override {
      own.push_back(group[0].outputs[0].data);
      if (!context.later_nodes.empty()) next.push_back(context.later_nodes[0].outputs[0].data);
      return RecordingBackend::bind(group, context);
    }
    std::vector<void*> own;
    std::vector<void*> next;
  };
  const Graph graph = partition(small_llama(), {"named", 0, 1});
  LookingAhead backend;
  make_program(graph, backend).bind({}, {});
  ASSERT_GT(backend.own.size(), 3U);
  EXPECT_EQ(backend.next, std::vector(backend.own.begin() + 1, backend.own.end()));
}

TEST(ProgramTest, EachRankIssuesExactlyTheDecodersCollectivesOnTheNamedGroup) {
  const Graph whole = small_llama();
  // Each rank's share of 211 logits, in multiples of 8.
  for (const auto& [ranks, logits] : {std::pair{1, 0}, {2, 112}, {4, 56}}) {
    on_thread_ranks(ranks, [&, share = logits](Communicator& real) {
      testing::StrictMock<MockCommunicator> named(real);
      testing::StrictMock<MockCommunicator> other(real);
      Graph graph = partition(whole, {"named", real.rank(), real.size()});
      fuse(graph, all_fusions());
      RecordingBackend backend;
      Program program = make_program(graph, backend);
      program.bind({}, {{"named", &named}, {tensor_group, &other}});

      if (real.size() > 1) {
        const testing::InSequence in_order;
        // The embedding and the first layer sum 5 tokens; the last layer only the 3 that need logits.
        EXPECT_CALL(named, all_reduce(_, _, 5 * 72, DType::float32, Reduction::sum)).Times(3);
        EXPECT_CALL(named, all_reduce(_, _, 3 * 72, DType::float32, Reduction::sum)).Times(2);
        EXPECT_CALL(named, all_gather(_, _, 3 * sizeof(Proposal), DType::uint8)).Times(2);
        EXPECT_CALL(named, all_gather(_, _, 3 * sizeof(Tally), DType::uint8));
        EXPECT_CALL(named, all_gather(_, _, 3 * share, DType::float32)).Times(2);
      }
      for (const char* section : {main_section, sampling_section::draw})
        run_section(program, graph, section, {5, 2, 3});
      EXPECT_EQ(backend.launched.front(), "begin_step");
      EXPECT_THAT(backend.launched, testing::Not(testing::Contains("slice")));
      EXPECT_THAT(backend.launched, testing::Not(testing::Contains("process_logits")));

      EXPECT_EQ(backend.launched.back(), real.size() > 1 ? "choose_tokens" : "sample");

      using Parts = std::vector<std::vector<std::string>>;
      Parts parts;
      for (const std::string& section : std::span(graph.sections()).subspan(1)) {
        backend.launched.clear();
        run_section(program, graph, section.c_str(), {5, 2, 3});
        parts.push_back(backend.launched);
      }
      const Parts sharded{{"process_logits"},
                          {"propose_tokens", "choose_tokens"},
                          {"choose_in_nucleus"},
                          {"join_shards", "sample"},
                          {"join_shards", "rescore"}};
      EXPECT_EQ(parts,
                (real.size() > 1 ? sharded : Parts{{"process_logits"}, {"sample"}, {}, {}, {"rescore"}}));
    });
  }
}

TEST(ProgramTest, RanksThatLaunchDifferentBucketsAreCaught) {
  const Graph whole = small_llama();
  on_thread_ranks(2, [&](Communicator& real) {
    testing::NiceMock<MockCommunicator> group(real);
    const Graph graph = partition(whole, {tensor_group, real.rank(), 2});
    RecordingBackend backend;
    Program program = make_program(graph, backend);
    program.bind({}, {{tensor_group, &group}});
    const Bucket bucket{1 + real.rank(), 1, 1};
    EXPECT_THAT([&] { run_section(program, graph, main_section, bucket); },
                throws_naming("all_reduce(72", "all_reduce(144"));
  });
}

TEST(ProgramTest, BindingRefusesAMissingOrUnfitGroup) {
  const Graph graph = partition(small_llama(), {"named", 0, 2});
  RecordingBackend backend;
  Program program = make_program(graph, backend);
  const auto alone = dist::make_thread_group(1);
  const auto bind_as = [&](const char* name) { program.bind({}, {{name, alone[0].get()}}); };
  EXPECT_THAT([&] { bind_as("other"); }, throws_naming("embedding.sum", "no group \"named\""));
  EXPECT_THAT([&] { bind_as("named"); }, throws_naming("from 2 ranks", "has 1"));
}

TEST(ProgramTest, CollectivesWorkInTheArenaThatItIsGiven) {
  const Graph graph = partition(small_llama(), {tensor_group, 0, 2});
  const std::vector<NodeId> order = sort_nodes(graph);
  const MemoryPlan plan = plan_memory(graph, order, small_bounds({16, 4, 8}), TestTarget());
  RecordingBackend backend;
  Buffer arena = backend.allocate(plan.bytes(Arena::collectives));
  const std::byte* start = arena.get();
  const Program program(graph, order, plan, backend, std::move(arena));
  const NodeId first =
      *std::ranges::find_if(order, [&](NodeId id) { return graph.node(id).op.is_collective(); });
  const ValueId sum = graph.node(first).outputs[0];
  EXPECT_EQ(program.operand(sum).data, start + plan.values[sum].offset);
}

TEST(ProgramTest, AViewKeepsItsOwnersStrideAndCannotBeReduced) {
  Graph graph;
  const ValueId row = graph.add_constant_row("row", {10, 11, 12, 13, 14, 15});
  const ValueId inner = graph.apply("inner", op::Slice::columns({2, 4}),
                                    {graph.apply("outer", op::Slice::columns({1, 6}), {row})});
  graph.set_outputs({{"y", graph.apply("sum", op::AllReduce{"g"}, {inner})}});
  RecordingBackend backend;
  Program program = make_program(graph, backend);
  EXPECT_EQ(*static_cast<float*>(program.operand(inner).data), 13);
  EXPECT_EQ(program.operand(inner).strides[0], 6);
  const auto alone = dist::make_thread_group(1);
  const Groups groups = {{"g", alone[0].get()}};
  EXPECT_THAT([&] { program.bind({}, groups); }, throws_naming("node sum", "strided"));
}

TEST(ProgramTest, LaysOutASymbolicDimensionForItsBound) {
  Graph graph;
  const ValueId x = graph.add_state("x", {DType::int32, {2, symbol::tokens, 6}});
  const ValueId inner =
      graph.apply("inner", op::Slice{2, {4, 6}}, {graph.apply("outer", op::Slice{0, {1, 2}}, {x})});
  graph.set_outputs({{"y", inner}});
  RecordingBackend backend;
  const Program program = make_program(graph, backend);
  EXPECT_THAT(program.operand(inner).strides, testing::ElementsAre(16 * 6, 6, 1));
  EXPECT_EQ(program.operand(inner).data, static_cast<int32_t*>(program.operand(x).data) + 16 * 6 + 4);
  EXPECT_FALSE(program.operand(x).is_contiguous());
}

}  // namespace
}  // namespace infer_dist
