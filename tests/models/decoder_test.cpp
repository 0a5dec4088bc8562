#include "models/decoder.h"

#include <gmock/gmock.h>

#include <map>

#include "core/base/error.h"
#include "core/ops/elementwise.h"

namespace infer_dist::models {
namespace {

// Has a float16 embedding under this name, and nothing else.
class LoneEmbedding final : public WeightSource {
 public:
  explicit LoneEmbedding(const std::string& name) : tensor_{name, DType::float16} {}

  std::string description() const override { return tensor_.name; }
  const TensorInfo* find(std::string_view name) const override {
    return name == tensor_.name ? &tensor_ : nullptr;
  }
  void read(const TensorInfo&, Range, Range, void*) const override {
    throw Error("building a graph read a weight");
  }

 private:
  TensorInfo tensor_;
};

std::map<std::string, DType> types_by_tensor(const DecoderSettings& settings, const WeightSource& stored) {
  const ModelSpec spec = read_model_spec(
      R"({"model_type": "gpt2", "n_layer": 1, "dtype": "bfloat16", "tie_word_embeddings": false})");
  std::map<std::string, DType> types;
  for (const TensorInfo& tensor : tensors_of(build_decoder(spec, settings, &stored).graph))
    types[tensor.name] = tensor.dtype;
  return types;
}

TEST(BuildDecoder, NamesTensorsWithThePrefixOnlyIfTheCheckpointDoes) {
  for (const std::string prefix : {"", "transformer."}) {
    const auto types = types_by_tensor({.context_length = 1}, LoneEmbedding(prefix + "wte.weight"));
    EXPECT_TRUE(types.contains(prefix + "h.0.attn.c_attn.bias"));
    EXPECT_TRUE(types.contains(prefix + "ln_f.weight"));
    EXPECT_TRUE(types.contains("lm_head.weight"));
  }
}

TEST(BuildDecoder, MatricesKeepTheirStoredTypeUnlessOneIsGiven) {
  const LoneEmbedding stored("wte.weight");
  const auto kept = types_by_tensor({.context_length = 1}, stored);
  EXPECT_EQ(kept.at("wte.weight"), DType::float16);
  EXPECT_EQ(kept.at("lm_head.weight"), DType::bfloat16);
  EXPECT_EQ(kept.at("ln_f.weight"), DType::float32);
  EXPECT_THAT(types_by_tensor({.matrices = DType::float32, .context_length = 1}, stored),
              testing::Each(testing::Pair(testing::_, DType::float32)));
}

TEST(BuildDecoder, FindsGemma3sTextModelUnderEitherNaming) {
  const ModelSpec spec = read_model_spec(R"({"model_type": "gemma3", "tie_word_embeddings": false})");
  for (const auto& [prefix, head] :
       {std::pair<std::string, std::string>("language_model.model.", "language_model.lm_head.weight"),
        {"model.language_model.", "lm_head.weight"}}) {
    const LoneEmbedding stored(prefix + "embed_tokens.weight");
    EXPECT_THAT(tensors_of(build_decoder(spec, {.context_length = 1}, &stored).graph),
                testing::AllOf(testing::Contains(testing::Field(&TensorInfo::name, head)),
                               testing::Each(testing::Field(
                                   &TensorInfo::name, testing::AnyOf(head, testing::StartsWith(prefix))))));
  }
}

TEST(BuildDecoder, RoundsGemmasEmbeddingScaleToTheActivationsType) {
  const ModelSpec spec = read_model_spec(R"({"model_type": "gemma2", "hidden_size": 3584})");
  for (const auto& [dtype, expected] : {std::pair(DType::float32, 59.866518F), {DType::bfloat16, 59.75F}}) {
    const Graph graph = build_decoder(spec, {.activations = dtype, .context_length = 1}, nullptr).graph;
    std::vector<float> factors;
    for (const NodeId id : graph.live_nodes()) {
      if (const auto scale = graph.node(id).match<op::Scale>()) factors.push_back(scale->op.factor);
    }
    EXPECT_THAT(factors, testing::ElementsAre(testing::FloatEq(expected)));
  }
}

}  // namespace
}  // namespace infer_dist::models
