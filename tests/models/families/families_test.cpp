#include "core/ops/attention.h"
#include "core/ops/collectives.h"
#include "core/ops/elementwise.h"
#include "core/ops/moe.h"
#include "core/ops/norm.h"
#include "core/passes/partition.h"
#include "tests/models/read_family.h"
#include "tests/support/errors.h"

namespace infer_dist::models {
namespace {

// Vocabulary, hidden size, MLP width, layers, query heads, KV heads, head size and positions.
std::vector<int64_t> dimensions_of(const ModelSpec& spec) {
  const Graph graph = graph_of_layer(spec, 0);
  const auto width_after = [&](std::string_view name) {
    for (ValueId id = 0; id < graph.value_count(); ++id) {
      if (graph.value(id).name == name) return graph.value(id).type.columns();
    }
    throw Error("the graph has no {}", name);
  };
  const HeadShape& heads = spec.layers[0].heads;
  return {spec.vocabulary,
          width_after("embedding"),
          width_after("layer.0.activation"),
          std::ssize(spec.layers),
          heads.query,
          heads.kv,
          heads.size,
          spec.max_positions};
}

template <typename Kind>
Kind first_op(const ModelSpec& spec, size_t layer = 0) {
  return ops_of<Kind>(graph_of_layer(spec, layer)).at(0);
}

bool loads_tensor_ending(const ModelSpec& spec, std::string_view ending) {
  return std::ranges::any_of(tensors_of(graph_of_layer(spec, 0)),
                             [&](const TensorInfo& tensor) { return tensor.name.ends_with(ending); });
}

bool caps_logits(const ModelSpec& spec) { return !ops_of<op::SoftCap>(graph_of_layer(spec, 0)).empty(); }

TEST(ReadConfig, LlamaHasTransformersDefaults) {
  const ModelSpec spec = read_family("llama", R"("num_key_value_heads": null, "quantization_config": null)");
  EXPECT_THAT(dimensions_of(spec), testing::ElementsAre(32000, 4096, 11008, 32, 32, 32, 128, 2048));
  EXPECT_EQ(first_op<op::Norm>(spec).epsilon, 1e-6F);
  EXPECT_EQ(first_op<op::Activation>(spec).function, ActivationFunction::silu);
  EXPECT_TRUE(loads_tensor_ending(spec, "lm_head.weight"));
  EXPECT_FALSE(loads_tensor_ending(spec, ".bias"));
  EXPECT_FLOAT_EQ(frequencies_of(spec, 0).at(32), 0.01F);
  EXPECT_EQ(spec.dtype, std::nullopt);
}

TEST(ReadConfig, Gpt2HasTransformersDefaults) {
  const ModelSpec spec = read_family("gpt2");
  EXPECT_THAT(dimensions_of(spec), testing::ElementsAre(50257, 768, 3072, 12, 12, 12, 64, 1024));
  EXPECT_EQ(first_op<op::Norm>(spec).epsilon, 1e-5F);
  EXPECT_EQ(first_op<op::Activation>(spec).function, ActivationFunction::gelu_tanh);
  EXPECT_FALSE(loads_tensor_ending(spec, "lm_head.weight"));
}

TEST(ReadConfig, Gpt2ScalesAttentionAsAsked) {
  const auto fourth_scale = [](const char* fields) {
    return first_op<op::Attention>(read_family("gpt2", fields), 3).scale;
  };
  EXPECT_EQ(fourth_scale(""), 0.125F);
  EXPECT_EQ(fourth_scale(R"("scale_attn_weights": false)"), 1);
  EXPECT_EQ(fourth_scale(R"("scale_attn_by_inverse_layer_idx": true)"), 0.03125F);
}

// One letter for each layer: w if it has a window.
std::string windows_of(const std::string& family, const std::string& fields) {
  std::string letters;
  for (const DecoderLayer& layer : read_family(family, R"("num_hidden_layers": 7, )" + fields).layers)
    letters += layer.state.window > 0 ? 'w' : '-';
  return letters;
}

TEST(ReadConfig, TheOtherFamiliesHaveTransformersDefaults) {
  using testing::ElementsAre;
  EXPECT_THAT(dimensions_of(read_family("mistral")), ElementsAre(32000, 4096, 14336, 32, 32, 8, 128, 131072));
  EXPECT_THAT(dimensions_of(read_family("qwen2", R"("hidden_size": 64)")),
              ElementsAre(151936, 64, 22016, 32, 32, 32, 2, 32768));
  EXPECT_THAT(dimensions_of(read_family("qwen3", R"("hidden_size": 64)")),
              ElementsAre(151936, 64, 22016, 32, 32, 32, 128, 32768));
  EXPECT_THAT(dimensions_of(read_family("gemma2")), ElementsAre(256000, 2304, 9216, 26, 8, 4, 256, 8192));
  for (const char* family : {"gemma3", "gemma3_text"})
    EXPECT_THAT(dimensions_of(read_family(family)), ElementsAre(262208, 2304, 9216, 26, 8, 4, 256, 131072));
  EXPECT_THAT(dimensions_of(read_family("phi3")), ElementsAre(32064, 3072, 8192, 32, 32, 32, 96, 4096));
  EXPECT_THAT(dimensions_of(read_family("bloom")), ElementsAre(250880, 64, 256, 2, 8, 8, 8, 2048));
  EXPECT_THAT(dimensions_of(read_family("gpt_neox")), ElementsAre(50432, 6144, 24576, 44, 64, 64, 96, 2048));
  for (const char* family : {"olmo2", "olmo3"})
    EXPECT_THAT(dimensions_of(read_family(family)), ElementsAre(50304, 4096, 11008, 32, 32, 32, 128, 2048));
  EXPECT_THAT(dimensions_of(read_family("granite")), ElementsAre(32000, 4096, 11008, 32, 32, 32, 128, 2048));
  EXPECT_THAT(dimensions_of(read_family("smollm3")), ElementsAre(128256, 2048, 11008, 36, 16, 4, 128, 32768));
  EXPECT_EQ(first_op<op::Attention>(read_family("granite")).scale, 1);
  EXPECT_EQ(first_op<op::Norm>(read_family("olmo2")).epsilon, 1e-5F);
  EXPECT_EQ(first_op<op::Norm>(read_family("phi3")).epsilon, 1e-5F);
  EXPECT_EQ(read_family("mistral").layers[0].state.window, 4096);
  EXPECT_EQ(first_op<op::Attention>(read_family("gemma2")).soft_cap, 50);
  EXPECT_EQ(first_op<op::SoftCap>(read_family("gemma2")).cap, 30);
  EXPECT_FALSE(caps_logits(read_family("gemma3")));
}

TEST(ReadConfig, SomeNullsAreNotTheDefault) {
  EXPECT_EQ(windows_of("mistral", R"("sliding_window": null)"), "-------");
  EXPECT_EQ(read_family("mistral", R"("num_key_value_heads": null)").layers[0].heads.kv, 32);
  const ModelSpec gemma =
      read_family("gemma2", R"("attn_logit_softcapping": null, "final_logit_softcapping": null)");
  EXPECT_EQ(first_op<op::Attention>(gemma).soft_cap, 0);
  EXPECT_FALSE(caps_logits(gemma));
}

TEST(ReadConfig, WindowsGoToTheLayersThatTransformersGivesThem) {
  EXPECT_EQ(windows_of("qwen2", R"("sliding_window": 9, "max_window_layers": 2)"), "-------");
  EXPECT_EQ(windows_of("qwen2", R"("use_sliding_window": true, "max_window_layers": 2)"), "--wwwww");
  EXPECT_EQ(windows_of("qwen3", R"("use_sliding_window": true, "max_window_layers": 0)"), "wwwwwww");
  EXPECT_EQ(windows_of("gemma2", R"("sliding_window": 9)"), "w-w-w-w");
  EXPECT_EQ(windows_of("gemma3_text", R"("sliding_window": 9)"), "wwwww-w");
  EXPECT_EQ(windows_of("gemma3_text", R"("sliding_window_pattern": 3)"), "ww-ww-w");
  EXPECT_EQ(windows_of("phi3", R"("sliding_window": 4095)"), "wwwwwww");
  EXPECT_EQ(windows_of("phi3", R"("sliding_window": 4096)"), "-------");  // the whole context
  EXPECT_EQ(windows_of("llama", R"("sliding_window": 9)"), "-------");
  EXPECT_EQ(windows_of("olmo3", R"("sliding_window": 9)"), "www-www");
  EXPECT_EQ(windows_of("smollm3", R"("sliding_window": 9)"), "-------");
  EXPECT_EQ(windows_of("smollm3", R"("sliding_window": 9, "use_sliding_window": true)"), "---w---");
  const std::string listed =
      R"("use_sliding_window": true, "layer_types": ["full_attention", "sliding_attention",
      "sliding_attention", "full_attention", "full_attention", "full_attention", "sliding_attention"])";
  for (const char* family : {"mistral", "ministral", "qwen2", "qwen3", "gemma2", "gemma3_text"})
    EXPECT_EQ(windows_of(family, listed), "-ww---w") << family;
}

TEST(ReadConfig, ExpertsAreCountedUnderEitherName) {
  for (const char* family : {"mixtral", "qwen3_moe"}) {
    EXPECT_EQ(first_op<op::Route>(read_family(family, R"("num_experts": 9)")).experts, 9);
    EXPECT_EQ(first_op<op::Route>(read_family(family, R"("num_local_experts": 10)")).experts, 10);
    EXPECT_THAT([&] { read_family(family, R"("num_experts": 1)"); },
                throws_naming<InputError>("num_experts_per_tok"));
    EXPECT_THAT([&] { read_family(family, R"("num_experts": 1025)"); }, throws_naming<InputError>("1024"));
  }
  EXPECT_THAT([] { read_family("qwen3_moe", R"("mlp_only_layers": [-1])"); },
              throws_naming<InputError>("mlp_only_layers"));
  const ModelSpec mixtral = read_family("mixtral");
  EXPECT_FLOAT_EQ(frequencies_of(mixtral, 0).at(32), 1e-3);
  EXPECT_FLOAT_EQ(first_op<op::Norm>(mixtral).epsilon, 1e-5);
  EXPECT_EQ(mixtral.layers[0].state.window, 0);
}

TEST(ReadConfig, BloomTakesTheNamesOfItsPublishedConfigs) {
  EXPECT_THAT(
      dimensions_of(read_family(
          "bloom", R"("n_embed": 1024, "num_attention_heads": 16, "n_layer": 24, "seq_length": 4096)")),
      testing::ElementsAre(250880, 1024, 4096, 24, 16, 16, 64, 4096));
}

TEST(GptNeoX, AParallelLayerHasOneAllReduce) {
  const auto all_reduces = [](const char* is_parallel) {
    const ModelSpec spec = read_family(
        "gpt_neox", fmt::format(R"("num_hidden_layers": 3, "use_parallel_residual": {})", is_parallel));
    const Graph whole = build_decoder(spec, {.context_length = 1}, nullptr).graph;
    return ops_of<op::AllReduce>(partition(whole, {"tensor", 0, 2})).size();
  };
  // The embedding has one more.
  EXPECT_EQ(all_reduces("true"), 1 + 3);
  EXPECT_EQ(all_reduces("false"), 1 + 2 * 3);
}

}  // namespace
}  // namespace infer_dist::models
