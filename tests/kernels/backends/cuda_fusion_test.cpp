#include "kernels/backends/cuda_fusion.h"

#include <gmock/gmock.h>

#include "core/passes/partition.h"
#include "core/passes/quantize.h"
#include "core/passes/share_cache.h"
#include "core/passes/sort.h"
#include "core/program/program.h"
#include "kernels/backends/cuda_target.h"
#include "kernels/gemm/fused/operands.h"
#include "tests/core/small_graphs.h"
#include "tests/support/errors.h"
#include "tests/support/recording_backend.h"

// The CUDA backend's choice of kernels, without a GPU: its own host code runs on a backend that only records
// them.

namespace infer_dist::kernels {
namespace {

using testing::ElementsAre;
using KernelNames = std::vector<std::string>;

class CudaChoices final : public RecordingBackend {
 public:
  CudaFusionSettings settings{.has_hopper_gemm = true,
                              .prefers_own_gemm = [](const Binding&, int64_t, float) { return true; }};
  std::vector<FusedGemm> gemms;  // the arguments of the fused GEMMs that ran

  std::vector<Range> fusion_groups(const Graph& graph, std::span<const NodeId> order) const override {
    return find_cuda_fusion_groups(graph, order);
  }
  int64_t workspace_bytes(const Op& op, const std::vector<TensorType>& inputs) const override {
    return std::min<int64_t>(typical_cuda_target().workspace_bytes(op, inputs), 1);
  }

  std::vector<BoundKernel> bind(std::span<const Binding> group, const BindContext& context) override {
    return bind_cuda_choices(group, context.buckets, settings, [&](const KernelChoice& choice) -> Kernel {
      const std::vector<Binding> nodes(group.begin() + choice.nodes.begin, group.begin() + choice.nodes.end);
      std::string name;
      for (const Binding& node : nodes)
        name += (name.empty() ? "" : "+") + variant_of(node.op, {node.inputs.begin(), node.inputs.end()});
      return [this, nodes, choice, record = recorder(name)](const Launch& launch) {
        record(launch);
        if (choice.kind == KernelChoice::Kind::gemm) gemms.push_back(fused_gemm(nodes, launch));
      };
    });
  }
};

// Says that every matrix of a layer is stored in FP8.
class Float8Layers final : public WeightSource {
 public:
  std::string description() const override { return "FP8 layers"; }
  const TensorInfo* find(std::string_view name) const override {
    return name.ends_with("_proj.weight") ? &tensor_ : nullptr;
  }
  void read(const TensorInfo&, Range, Range, void*) const override { throw Error("planning read a weight"); }

 private:
  TensorInfo tensor_{.dtype = DType::float8_e4m3};
};

class CudaFusion : public testing::Test {
 protected:
  // Three layers with heads of 64, unless `fields` say otherwise.
  void use(const std::string& family, const std::string& fields = "", const WeightSource* stored = nullptr,
           DType dtype = DType::bfloat16) {
    const models::ModelSpec spec = models::read_model_spec(fmt::format(
        R"({{"model_type": "{}", "vocab_size": 64, "hidden_size": 128, "intermediate_size": 128,
             "num_hidden_layers": 3, "num_attention_heads": 2, "num_key_value_heads": 2 {}}})",
        family, fields));
    graph_ = partition(
        models::build_decoder(spec, {.activations = dtype, .matrices = dtype, .context_length = 16}, stored)
            .graph,
        {});
    share_attention_plans(graph_);
    fuse(graph_, cuda_fusions());
    quantize_linears(graph_);
  }

  // The forward pass of a step with this many tokens, in a program that is bound for 1, 8 and 64.
  KernelNames forward(int32_t tokens) {
    const std::vector<NodeId> order = sort_nodes(graph_);
    const std::vector buckets{sizes_of({1, 1, 1}), sizes_of({8, 1, 8}), sizes_of({64, 1, 64})};
    Program program(graph_, order, plan_memory(graph_, order, small_bounds({64, 1, 64}), cuda_), cuda_);
    program.bind(buckets, {});
    cuda_.launched.clear();
    cuda_.gemms.clear();
    const std::vector<void*> inputs(graph_.inputs().size());
    program.run(main_section, {sizes_of({tokens, 1, tokens}), inputs});
    return cuda_.launched;
  }

  // One layer's kernels: from the first layer's attention up to the second's.
  KernelNames layer(int32_t tokens) {
    const KernelNames all = forward(tokens);
    const auto first = std::ranges::find(all, "attention");
    return {first + 1, std::find(first + 1, all.end(), "attention")};
  }

  CudaChoices cuda_;
  Graph graph_;
};

TEST_F(CudaFusion, ALlamaLayerTakesFiveKernelsForOneRowAndSevenForMore) {
  use("llama");
  EXPECT_THAT(layer(1), ElementsAre("linear", "add_norm+linear+gated_activation", "linear",
                                    "add_norm+linear+rope_append"));
  EXPECT_THAT(layer(8), ElementsAre("linear", "add_norm", "linear+gated_activation", "linear", "add_norm",
                                    "linear+rope_append"));
  EXPECT_EQ(forward(1).back(), "add_norm+linear");
  EXPECT_THAT([&] { forward(5); }, throws_naming("no kernels were bound for 5 rows"));
}

TEST_F(CudaFusion, AGemvGetsTheOperandsOfItsPrologueAndEpilogue) {
  use("llama");
  forward(1);
  const FusedGemm& qkv = cuda_.gemms.at(0);
  const FusedGemm& mlp = cuda_.gemms.at(1);
  EXPECT_EQ(qkv.epilogue.kind, Epilogue::Kind::rope_append);
  EXPECT_EQ(std::tuple(qkv.rows, qkv.width, qkv.epilogue.outputs, qkv.epilogue.span),
            std::tuple(1, 128, 384, 32));
  EXPECT_EQ(std::pair(qkv.epilogue.query_heads, qkv.epilogue.kv_heads), std::pair(2, 2));
  EXPECT_EQ(qkv.norm.addend, nullptr);
  EXPECT_EQ(mlp.epilogue.kind, Epilogue::Kind::gated);
  EXPECT_EQ(mlp.epilogue.span, 128);
  // Both read the embedding, and the next layer reads the sum that the MLP's prologue stores.
  EXPECT_EQ(mlp.x.data, qkv.x.data);
  EXPECT_NE(mlp.norm.addend, nullptr);
  EXPECT_EQ(cuda_.gemms.at(2).x.data, mlp.norm.sum);
}

TEST_F(CudaFusion, CublasRunsAloneWhereItsLeadExceedsWhatAnEpilogueSaves) {
  use("llama");
  const auto with_lag = [&](float lag) {
    cuda_.settings.prefers_own_gemm = [=](const Binding&, int64_t, float saved) { return lag < saved; };
    return layer(64);
  };
  EXPECT_THAT(with_lag(1), testing::IsSupersetOf({"linear+gated_activation", "linear+rope_append"}));
  EXPECT_THAT(with_lag(2), ElementsAre("linear", "add_norm", "linear", "gated_activation", "linear",
                                       "add_norm", "linear", "rope_append"));
}

TEST_F(CudaFusion, NoGemmFusesInFloat32OrInAFixedOrderBeforeHopper) {
  const auto unfused = testing::Each(testing::Not(testing::HasSubstr("+")));
  use("llama", "", nullptr, DType::float32);
  EXPECT_THAT(forward(1), unfused);
  use("llama");
  cuda_.settings.fixed_order = true;
  EXPECT_THAT(layer(1), testing::Contains("add_norm+linear+rope_append"));
  cuda_.settings.has_hopper_gemm = false;
  EXPECT_THAT(forward(1), unfused);
}

TEST_F(CudaFusion, HoppersEpilogueTakesOnlyHeadsThatFitItsTiles) {
  use("llama", R"(, "head_dim": 96)");
  EXPECT_EQ(layer(8).back(), "rope_append");
  cuda_.settings.has_hopper_gemm = false;
  EXPECT_EQ(layer(8).back(), "linear+rope_append");
}

TEST_F(CudaFusion, PartialRopeJoinsTheAppendButNotTheGemm) {
  use("phi3", R"(, "partial_rotary_factor": 0.5)");
  EXPECT_THAT(layer(1), ElementsAre("linear", "add_norm+linear+gated_activation", "linear", "add_norm+linear",
                                    "rope_append"));
}

TEST_F(CudaFusion, GemmasNormsTakeTheResidualSumButStayOutOfTheGemm) {
  use("gemma2", R"(, "head_dim": 64)");
  EXPECT_THAT(layer(1), ElementsAre("linear", "norm", "add_norm", "linear+gated_activation", "linear", "norm",
                                    "add_norm", "linear+rope_append"));
}

TEST_F(CudaFusion, QkNormsJoinRopeUnlessTheOrderIsFixed) {
  use("qwen3", R"(, "head_dim": 64)");
  EXPECT_EQ(layer(8).back(), "norm+norm+rope_append");
  cuda_.settings.fixed_order = true;
  EXPECT_EQ(layer(8).back(), "rope_append");
}

TEST_F(CudaFusion, AMoeTakesItsGemvForOneRowAndRoutesFewRowsInOneBlock) {
  use("mixtral");
  EXPECT_THAT(layer(1), ElementsAre("linear", "add_norm+linear",
                                    "route+group_routes+expert_linear+expert_linear+sum_experts",
                                    "add_norm+linear+rope_append"));
  // The experts read the router's norm too, so its GEMV has to store that.
  EXPECT_NE(cuda_.gemms.at(1).norm.normed, nullptr);
  EXPECT_THAT(layer(8), testing::IsSupersetOf({"route+group_routes", "sum_experts"}));
  EXPECT_THAT(layer(64), testing::IsSupersetOf({"route", "group_routes"}));
  cuda_.settings.fixed_order = true;
  EXPECT_THAT(layer(1), testing::IsSupersetOf({"route+group_routes", "sum_experts"}));
}

TEST_F(CudaFusion, Float8InputsAreRoundedByTheKernelThatMakesOrReadsThem) {
  const Float8Layers stored;
  use("llama", "", &stored);
  EXPECT_THAT(layer(1),
              ElementsAre("quantize+scaled_linear", "add_norm+quantize+scaled_linear+gated_activation",
                          "quantize+scaled_linear", "add_norm+quantize+scaled_linear+rope_append"));
  EXPECT_EQ(cuda_.gemms.at(0).scales.x, nullptr);
  EXPECT_THAT(layer(8),
              ElementsAre("quantize", "scaled_linear", "add_norm+quantize", "scaled_linear+gated_activation",
                          "quantize", "scaled_linear", "add_norm+quantize", "scaled_linear+rope_append"));
  cuda_.settings.has_hopper_gemm = false;
  EXPECT_THAT(layer(1), ElementsAre("quantize", "scaled_linear", "add_norm+quantize", "scaled_linear",
                                    "gated_activation+quantize", "scaled_linear", "add_norm+quantize",
                                    "scaled_linear", "rope_append"));
}

TEST_F(CudaFusion, BlockScalesAreTakenByAKernelOfTheirOwn) {
  const Float8Layers stored;
  use("llama",
      R"(, "head_dim": 128, "quantization_config": {"quant_method": "fp8", "weight_block_size": [128, 128]})",
      &stored);
  const KernelNames kernels = layer(1);
  EXPECT_THAT(KernelNames(kernels.begin(), kernels.begin() + 2), ElementsAre("quantize", "scaled_linear"));
}

// Each group as the names of its ops, without the views.
KernelNames groups_of(const Graph& graph) {
  const std::vector<NodeId> order = sort_nodes(graph);
  KernelNames groups;
  for (const Range& group : find_cuda_fusion_groups(graph, order)) {
    std::string& names = groups.emplace_back();
    for (const NodeId id : std::span(order).subspan(group.begin, group.size())) {
      const Node& node = graph.node(id);
      if (!node.op.is_view())
        names += (names.empty() ? "" : " ") + variant_of(node.op, graph.types_of(node.inputs));
    }
  }
  return groups;
}

Graph fused_llama(int32_t ranks) {
  Graph graph = partition(small_llama(), {"tensor", 0, ranks});
  fuse(graph, cuda_fusions());
  return graph;
}

// In the last layer, the selection of the residual's rows is sorted between the first norm and its reader.
TEST(CudaFusionGroups, AreTheSameOnOneRankAndOnTwo) {
  for (const int32_t ranks : {1, 2}) {
    EXPECT_THAT(groups_of(fused_llama(ranks)),
                ElementsAre("norm linear rope_append", "add_norm linear gated_activation",
                            "linear rope_append", "add_norm linear gated_activation", "add_norm linear"));
  }
}

TEST(CudaFusionGroups, GoOnThroughAnActivationThatIsQuantized) {
  Graph graph;
  const auto linear = [&](ValueId x) {
    return graph.apply("linear", op::Linear{},
                       {x, graph.add_weight("w", {DType::float8_e4m3, 16, 16, {}, QuantScheme{}})});
  };
  const ValueId normed =
      graph.apply("norm", op::Norm{}, {add_tokens(graph, "x", 16), add_matrix(graph, "gain", 1, 16)});
  graph.set_outputs({{"y", linear(linear(graph.apply("activation", op::Activation{}, {linear(normed)})))}});
  quantize_linears(graph);
  EXPECT_THAT(groups_of(graph), ElementsAre("norm quantize scaled_linear activation quantize scaled_linear",
                                            "quantize scaled_linear"));
}

TEST(CudaFusionGroups, LeaveOutWhatAnotherNodeReadsToo) {
  for (const bool shares_norm : {false, true}) {
    Graph graph;
    const ValueId normed =
        graph.apply("norm", op::Norm{}, {add_tokens(graph, "x", 8), add_matrix(graph, "gain", 1, 8)});
    const ValueId product = graph.apply("linear", op::Linear{}, {normed, add_matrix(graph, "w", 8, 8)});
    const ValueId view = graph.apply("view", op::Slice::columns({0, 8}), {product});
    const ValueId active = graph.apply("activation", op::Activation{}, {product});
    graph.set_outputs({{"y", graph.apply("add", op::Add{}, {active, shares_norm ? normed : view})}});
    EXPECT_THAT(groups_of(graph), ElementsAre(shares_norm ? "linear activation" : "norm linear"));
  }
}

TEST(CudaFusionGroups, WriteOverNothingThatTheyRead) {
  const Graph graph = fused_llama(1);
  const std::vector<NodeId> order = sort_nodes(graph);
  const MemoryPlan plan = plan_memory(graph, order, small_bounds({64, 2, 64}), typical_cuda_target());
  ASSERT_FALSE(plan.fusion_groups.empty());
  const auto bytes = [&](ValueId id) {
    const Allocation& place = plan.values[graph.owner(id)];
    return place.arena == Arena::activations ? Range{place.offset, place.offset + place.bytes} : Range{};
  };
  for (const Range& group : plan.fusion_groups) {
    const Node& last = graph.node(order[group.end - 1]);
    for (const NodeId id : std::span(order).subspan(group.begin, group.size())) {
      for (const ValueId input : graph.node(id).inputs) {
        for (const ValueId output : last.outputs)
          EXPECT_TRUE(intersect(bytes(input), bytes(output)).empty()) << last.name;
      }
    }
  }
}

}  // namespace

}  // namespace infer_dist::kernels
