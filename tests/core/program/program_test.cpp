#include "core/program/program.h"

#include "core/ops/candidates.h"
#include "core/passes/fuse.h"
#include "core/passes/partition.h"
#include "core/passes/sort.h"
#include "kernels/cpu/cpu_backend.h"
#include "tests/core/small_graphs.h"
#include "tests/support/errors.h"
#include "tests/support/mock_communicator.h"
#include "tests/support/thread_ranks.h"

namespace infer_dist {
namespace {

using testing::_;

// Host memory, and kernels that only note that they ran.
class NotingBackend final : public Backend {
 public:
  std::vector<std::string> launched;
  std::vector<Binding> linears;

  Buffer allocate(int64_t bytes) override {
    Buffer buffer = host_->allocate(bytes);
    std::fill_n(buffer.get(), bytes, std::byte{0});
    return buffer;
  }
  Buffer allocate_staging(int64_t bytes) override { return allocate(bytes); }
  void write(void* device, const void* host, int64_t bytes) override { host_->write(device, host, bytes); }
  void read(void* host, const void* device, int64_t bytes) override { host_->read(host, device, bytes); }
  void upload(void* device, const void* host, int64_t bytes) override { write(device, host, bytes); }
  void download(void* host, const void* device, int64_t bytes) override { read(host, device, bytes); }
  bool prefers_buckets() const override { return false; }
  AttentionTiling attention_tiling(const AttentionShape&, DType) const override { return {}; }
  int64_t workspace_bytes(const Op&, std::span<const MatrixType>) const override { return 0; }
  std::unique_ptr<Event> make_event() override { return host_->make_event(); }
  std::function<void()> capture(std::function<void()> work) override { return work; }

  Kernel bind(const Binding& binding) override {
    if (std::holds_alternative<op::Linear>(binding.op)) linears.push_back(binding);
    return [this, name = name_of(binding.op)](const Launch&) { launched.emplace_back(name); };
  }

 private:
  std::unique_ptr<Backend> host_ = make_cpu_backend(1);
};

Program make_program(const Graph& graph, Backend& backend) {
  const std::vector<NodeId> order = sort_nodes(graph);
  return {graph, order, plan_memory(graph, order, {{16, 4, 8}, 4, 2}, no_workspace), backend};
}

TEST(ProgramTest, TellsEachLinearLayerTheNextTwoWeights) {
  const Graph graph = partition(small_llama(), {"named", 0, 1});
  NotingBackend backend;
  make_program(graph, backend).bind({}, {});
  const std::vector<Binding>& linears = backend.linears;
  ASSERT_GT(linears.size(), 3U);
  for (size_t index = 0; index < linears.size(); ++index) {
    const std::vector<Operand>& later = linears[index].later_weights;
    ASSERT_EQ(later.size(), std::min<size_t>(2, linears.size() - index - 1));
    for (size_t i = 0; i < later.size(); ++i) EXPECT_EQ(later[i].data, linears[index + 1 + i].inputs[1].data);
  }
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
      NotingBackend backend;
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
      program.run({{5, 2, 3}});
      EXPECT_EQ(backend.launched.front(), "begin_step");
      EXPECT_THAT(backend.launched, testing::Not(testing::Contains("columns")));
      EXPECT_THAT(backend.launched, testing::Not(testing::Contains("process_logits")));

      EXPECT_EQ(backend.launched.back(), real.size() > 1 ? "choose_tokens" : "sample");

      using Parts = std::vector<std::vector<std::string>>;
      Parts parts;
      using enum ProgramPart;
      for (const ProgramPart part : {logits_processing, proposals, tallies, ProgramPart::logits, rescoring}) {
        backend.launched.clear();
        program.run_part(part, {{5, 2, 3}});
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
    NotingBackend backend;
    Program program = make_program(graph, backend);
    program.bind({}, {{tensor_group, &group}});
    const Launch launch{{1 + real.rank(), 1, 1}};
    EXPECT_THAT([&] { program.run(launch); }, throws_naming("all_reduce(72", "all_reduce(144"));
  });
}

TEST(ProgramTest, BindingRefusesAMissingOrUnfitGroup) {
  const Graph graph = partition(small_llama(), {"named", 0, 2});
  NotingBackend backend;
  Program program = make_program(graph, backend);
  const auto alone = make_thread_group(1);
  const auto bind_as = [&](const char* name) { program.bind({}, {{name, alone[0].get()}}); };
  EXPECT_THAT([&] { bind_as("other"); }, throws_naming("embedding.sum", "no group \"named\""));
  EXPECT_THAT([&] { bind_as("named"); }, throws_naming("from 2 ranks", "has 1"));
}

TEST(ProgramTest, CollectivesWorkInTheArenaThatItIsGiven) {
  const Graph graph = partition(small_llama(), {tensor_group, 0, 2});
  const std::vector<NodeId> order = sort_nodes(graph);
  const MemoryPlan plan = plan_memory(graph, order, {{16, 4, 8}, 4, 2}, no_workspace);
  NotingBackend backend;
  Buffer arena = backend.allocate(plan.bytes(Arena::collectives));
  const std::byte* start = arena.get();
  const Program program(graph, order, plan, backend, std::move(arena));
  const NodeId first =
      *std::ranges::find_if(order, [&](NodeId id) { return is_collective(graph.node(id).op); });
  const ValueId sum = graph.node(first).outputs[0];
  EXPECT_EQ(program.operand(sum).data, start + plan.values[sum].offset);
}

TEST(ProgramTest, AViewKeepsItsOwnersStrideAndCannotBeReduced) {
  Graph graph;
  const ValueId row = graph.add_constant("row", {10, 11, 12, 13, 14, 15});
  const ValueId inner =
      graph.apply("inner", op::Columns{{2, 4}}, {graph.apply("outer", op::Columns{{1, 6}}, {row})});
  graph.set_result(graph.apply("sum", op::AllReduce{"g"}, {inner}));
  NotingBackend backend;
  Program program = make_program(graph, backend);
  EXPECT_EQ(program.operand(inner).as<float>()[0], 13);
  EXPECT_EQ(program.operand(inner).stride, 6);
  const auto alone = make_thread_group(1);
  const Groups groups = {{"g", alone[0].get()}};
  EXPECT_THAT([&] { program.bind({}, groups); }, throws_naming("node sum", "strided"));
}

}  // namespace
}  // namespace infer_dist
