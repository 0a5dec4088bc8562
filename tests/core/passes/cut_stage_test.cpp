#include "core/passes/cut_stage.h"

#include <gmock/gmock.h>

#include "tests/core/small_graphs.h"

namespace infer_dist {
namespace {

// A dense layer between two with experts.
models::DecoderGraph three_uneven_layers() {
  const models::ModelSpec spec = models::read_model_spec(
      R"({"model_type": "qwen3_moe", "vocab_size": 100, "hidden_size": 16, "intermediate_size": 24,
          "num_attention_heads": 2, "num_key_value_heads": 1, "num_hidden_layers": 3, "mlp_only_layers": [1],
          "num_experts": 8, "moe_intermediate_size": 32, "tie_word_embeddings": true})");
  return models::build_decoder(spec, {.context_length = 64}, nullptr);
}

TEST(CutStage, CountsTheWeightsOfEachLayerAndTheHead) {
  const models::DecoderGraph model = three_uneven_layers();
  const int64_t attention_and_norms = 16 * (16 + 8 + 8 + 16) + 2 * 8 + 2 * 16;
  const int64_t dense = attention_and_norms + 3 * 16 * 24;
  const int64_t sparse = attention_and_norms + 8 * 16 + 8 * 3 * 16 * 32;
  EXPECT_THAT(weight_bytes_by_layer(model.graph, model.layer_inputs),
              testing::ElementsAre(4 * sparse, 4 * dense, 4 * (sparse + 16 + 100 * 16)));
}

TEST(CutStage, AMiddleStageKeepsOnlyItsOwnWeights) {
  models::DecoderGraph model = three_uneven_layers();
  cut_stage(model.graph, model.layer_inputs, {1, 2}, 1);
  EXPECT_THAT(models::tensors_of(model.graph),
              testing::Each(testing::Field(&TensorInfo::name, testing::StartsWith("model.layers.1."))));
  const auto counts = count_ops(model.graph);
  for (const char* name : {"receive", "attention", "send"}) EXPECT_EQ(counts.at(name), 1) << name;
  EXPECT_FALSE(counts.contains("sample"));
}

}  // namespace
}  // namespace infer_dist
