#include "tests/engine/hand_made_model.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/base/error.h"
#include "models/families/llama_like.h"
#include "tests/support/random.h"

namespace infer_dist::engine {
namespace {

constexpr auto embedding_tensor = "model.embed_tokens.weight";
constexpr int32_t hand_made_width = 24;

std::vector<double> log_softmax(std::vector<double> scores) {
  double total = 0;
  for (const double score : scores) total += std::exp(score);
  for (double& score : scores) score -= std::log(total);
  return scores;
}

void add_to(std::vector<double>& sum, const std::vector<double>& part) {
  std::ranges::transform(sum, part, sum.begin(), std::plus<>());
}

models::ModelSpec llama_with_layers(const std::vector<HandMadeLayer>& layers) {
  const models::Config config(fmt::format(
      R"({{"vocab_size": {}, "hidden_size": {}, "intermediate_size": 44, "num_attention_heads": 1,
           "max_position_embeddings": 512}})",
      HandMadeModel::vocabulary, hand_made_width));
  models::LlamaOptions options = models::read_llama_options(config, {.layers = 0});
  options.qkv_bias = options.output_bias = options.mlp_bias = true;
  models::ModelSpec spec = models::llama_like(options);
  for (const HandMadeLayer& layer : layers) {
    const auto index = static_cast<int32_t>(spec.layers.size());
    options.heads = layer.heads;
    options.rope = models::read_rope(config, layer.heads.size, spec);
    spec.layers.push_back(
        models::attention_layer(layer.heads, layer.window,
                                models::llama_layer(options, index, models::llama_attention(options, index),
                                                    models::llama_mlp(options, index))));
    if (layer.source_layer) spec.layers.back().state = {.source_layer = layer.source_layer};
  }
  return spec;
}

std::vector<HandMadeLayer> layers_with_windows(const models::HeadShape& heads,
                                               const std::vector<int32_t>& windows) {
  std::vector<HandMadeLayer> layers;
  layers.reserve(windows.size());
  for (const int32_t window : windows) layers.push_back({heads, window});
  return layers;
}

}  // namespace

HandMadeModel::HandMadeModel(int32_t query_heads, int32_t kv_heads, const std::vector<int32_t>& windows)
    : HandMadeModel(layers_with_windows({query_heads, kv_heads, 8}, windows)) {}

HandMadeModel::HandMadeModel(std::vector<HandMadeLayer> layers)
    : layers_(std::move(layers)), spec_(llama_with_layers(layers_)) {
  Dice dice(7);
  for (const TensorInfo& tensor :
       models::tensors_of(models::build_decoder(spec_, {.context_length = 1}, nullptr).graph)) {
    const bool matrix = tensor.shape.size() == 2;
    const float spread = matrix ? 2.5F / std::sqrt(static_cast<float>(tensor.columns())) : 0.3F;
    const float centre = !matrix && tensor.name.ends_with(".weight") ? 1 : 0;
    std::vector<float>& values = values_[tensor.name];
    values.resize(tensor.rows() * tensor.columns());
    for (float& value : values) value = centre + spread * dice.signed_unit();
    tensors_[tensor.name] = tensor;
  }
}

void HandMadeModel::fill_embedding(int32_t token, float value) {
  std::fill_n(values_.at(embedding_tensor).begin() + token * hand_made_width, hand_made_width, value);
}

const TensorInfo* HandMadeModel::find(std::string_view name) const {
  const auto found = tensors_.find(name);
  return found == tensors_.end() ? nullptr : &found->second;
}

void HandMadeModel::read(const TensorInfo& tensor, Range rows, Range columns, void* destination) const {
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    convert_elements(&values_.at(tensor.name).at(row * tensor.columns() + columns.begin), tensor.dtype,
                     static_cast<float*>(destination) + (row - rows.begin) * columns.size(), tensor.dtype,
                     columns.size());
  }
}

HandMadeModel::Row HandMadeModel::project(const std::string& name, const Row& x) const {
  const std::vector<float>& weight = values_.at(name + ".weight");
  const auto bias = values_.find(name + ".bias");
  Row y(weight.size() / x.size());
  for (size_t i = 0; i < y.size(); ++i) {
    const double start = bias == values_.end() ? 0 : bias->second[i];
    y[i] = std::inner_product(x.data(), x.data() + x.size(), &weight[i * x.size()], start);
  }
  return y;
}

HandMadeModel::Row HandMadeModel::normalize(const std::string& name, Row x) const {
  const double mean_square = std::inner_product(x.begin(), x.end(), x.begin(), 0.0) / hand_made_width;
  const std::vector<float>& weight = values_.at(name + ".weight");
  for (size_t i = 0; i < x.size(); ++i) x[i] *= weight[i] / std::sqrt(mean_square + 1e-6);
  return x;
}

HandMadeModel::Row HandMadeModel::rotate(Row x, int32_t head_size, int64_t position) {
  const int32_t half = head_size / 2;
  for (size_t head = 0; head < x.size(); head += head_size) {
    for (int32_t i = 0; i < half; ++i) {
      const double angle = static_cast<double>(position) * std::pow(10000.0, -static_cast<double>(i) / half);
      const double low = x[head + i];
      const double high = x[head + i + half];
      x[head + i] = low * std::cos(angle) - high * std::sin(angle);
      x[head + i + half] = high * std::cos(angle) + low * std::sin(angle);
    }
  }
  return x;
}

HandMadeModel::Row HandMadeModel::attend(const models::HeadShape& heads, const Row& query,
                                         std::span<const Row> keys, std::span<const Row> values) {
  const int32_t size = heads.size;
  Row output(query.size());
  for (int32_t head = 0; head < heads.query; ++head) {
    const int32_t kv_column = head * heads.kv / heads.query * size;
    const double* q = &query[head * size];
    Row scores;
    for (const Row& key : keys)
      scores.push_back(std::inner_product(q, q + size, &key[kv_column], 0.0) / std::sqrt(size));
    scores = log_softmax(scores);
    for (size_t key = 0; key < keys.size(); ++key) {
      const double share = std::exp(scores[key]);
      for (int32_t i = 0; i < size; ++i) output[head * size + i] += share * values[key][kv_column + i];
    }
  }
  return output;
}

std::vector<std::vector<double>> HandMadeModel::logits(std::span<const int32_t> tokens) const {
  std::vector<Row> rows;
  for (const int32_t token : tokens) {
    const float* embedding = &values_.at(embedding_tensor).at(token * hand_made_width);
    rows.emplace_back(embedding, embedding + hand_made_width);
  }
  std::vector<std::vector<Row>> keys(layers_.size());
  std::vector<std::vector<Row>> values(layers_.size());
  for (size_t layer = 0; layer < layers_.size(); ++layer) {
    const std::string name = fmt::format("model.layers.{}.", layer);
    const models::HeadShape& heads = layers_[layer].heads;
    const size_t source = layers_[layer].source_layer.value_or(layer);
    const int64_t window = layers_[source].window;
    for (int64_t position = 0; position < std::ssize(rows); ++position) {
      Row& x = rows[position];
      Row normed = normalize(name + "input_layernorm", x);
      if (source == layer) {
        keys[layer].push_back(rotate(project(name + "self_attn.k_proj", normed), heads.size, position));
        values[layer].push_back(project(name + "self_attn.v_proj", normed));
      }
      const int64_t seen = window == 0 ? position + 1 : std::min(window, position + 1);
      const Row attended =
          attend(heads, rotate(project(name + "self_attn.q_proj", normed), heads.size, position),
                 std::span(keys[source]).subspan(position + 1 - seen, seen),
                 std::span(values[source]).subspan(position + 1 - seen, seen));
      add_to(x, project(name + "self_attn.o_proj", attended));

      normed = normalize(name + "post_attention_layernorm", x);
      const Row gate = project(name + "mlp.gate_proj", normed);
      Row inner = project(name + "mlp.up_proj", normed);
      for (size_t i = 0; i < inner.size(); ++i) inner[i] *= gate[i] / (1 + std::exp(-gate[i]));
      add_to(x, project(name + "mlp.down_proj", inner));
    }
  }
  for (Row& x : rows) x = project("lm_head", normalize("model.norm", x));
  return rows;
}

std::vector<std::vector<double>> HandMadeModel::logprobs(std::span<const int32_t> tokens) const {
  std::vector<Row> rows = logits(tokens);
  for (Row& row : rows) row = log_softmax(row);
  return rows;
}

}  // namespace infer_dist::engine
