#include "models/decoder.h"

#include <gmock/gmock.h>

#include <map>

#include "core/error.h"

namespace infer_dist {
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
  const DecoderSpec spec = read_decoder_spec(
      R"({"model_type": "gpt2", "n_layer": 1, "dtype": "bfloat16", "tie_word_embeddings": false})");
  std::map<std::string, DType> types;
  for (const TensorInfo& tensor : tensors_of(build_decoder(spec, settings, &stored)))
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

}  // namespace
}  // namespace infer_dist
