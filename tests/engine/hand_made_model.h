#pragma once

#include <map>
#include <span>

#include "tests/engine/engine_rig.h"

namespace infer_dist::engine {

struct HandMadeLayer {
  models::HeadShape heads;
  int32_t window = 0;
  std::optional<int32_t> source_layer;  // whose keys and values it reads instead of its own
};

// A Llama with biases everywhere, and random weights that are large enough for attention and logits to be
// peaked. It has a forward pass of its own, which shares nothing with the graph.
class HandMadeModel final : public WeightSource {
 public:
  static constexpr int32_t vocabulary = 211;

  explicit HandMadeModel(std::vector<HandMadeLayer> layers);
  // A layer for each window, all with the same heads of size 8.
  HandMadeModel(int32_t query_heads, int32_t kv_heads, const std::vector<int32_t>& windows);

  // With a copy of the weights as they are now.
  TestModel model() const { return {spec_, std::make_shared<HandMadeModel>(*this)}; }
  void fill_embedding(int32_t token, float value);

  // [tokens, vocabulary], in double precision.
  std::vector<std::vector<double>> logits(std::span<const int32_t> tokens) const;
  std::vector<std::vector<double>> logprobs(std::span<const int32_t> tokens) const;

  std::string description() const override { return "a hand-made model"; }
  const TensorInfo* find(std::string_view name) const override;
  void read(const TensorInfo& tensor, Range rows, Range columns, void* destination) const override;

 private:
  using Row = std::vector<double>;

  Row project(const std::string& name, const Row& x) const;
  Row normalize(const std::string& name, Row x) const;
  static Row rotate(Row x, int32_t head_size, int64_t position);
  static Row attend(const models::HeadShape& heads, const Row& query, std::span<const Row> keys,
                    std::span<const Row> values);

  std::vector<HandMadeLayer> layers_;
  models::ModelSpec spec_;
  std::map<std::string, TensorInfo, std::less<>> tensors_;
  std::map<std::string, std::vector<float>> values_;
};

}  // namespace infer_dist::engine
