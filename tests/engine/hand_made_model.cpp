#include "tests/engine/hand_made_model.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/base/error.h"
#include "tests/support/random.h"

namespace infer_dist {
namespace {

constexpr auto embedding_tensor = "model.embed_tokens.weight";

std::vector<double> log_softmax(std::vector<double> scores) {
  double total = 0;
  for (const double score : scores) total += std::exp(score);
  for (double& score : scores) score -= std::log(total);
  return scores;
}

void add_to(std::vector<double>& sum, const std::vector<double>& part) {
  std::ranges::transform(sum, part, sum.begin(), std::plus<>());
}

}  // namespace

HandMadeModel::HandMadeModel(int32_t query_heads, int32_t kv_heads, const std::vector<int32_t>& windows)
    : spec_(read_decoder_spec(fmt::format(
          R"({{"model_type": "llama", "vocab_size": {}, "hidden_size": 24, "intermediate_size": 44,
               "num_attention_heads": {}, "num_key_value_heads": {}, "head_dim": 8, "num_hidden_layers": {},
               "max_position_embeddings": 512, "attention_bias": true, "mlp_bias": true}})",
          vocabulary, query_heads, kv_heads, windows.size()))) {
  for (size_t layer = 0; layer < windows.size(); ++layer) spec_.layers[layer].window = windows[layer];
  Dice dice(7);
  for (const TensorInfo& tensor : tensors_of(build_decoder(spec_, {.context_length = 1}, nullptr))) {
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
  std::fill_n(values_.at(embedding_tensor).begin() + token * spec_.hidden_size, spec_.hidden_size, value);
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
  const double mean_square = std::inner_product(x.begin(), x.end(), x.begin(), 0.0) / spec_.hidden_size;
  const std::vector<float>& weight = values_.at(name + ".weight");
  for (size_t i = 0; i < x.size(); ++i) x[i] *= weight[i] / std::sqrt(mean_square + 1e-6);
  return x;
}

HandMadeModel::Row HandMadeModel::rotate(Row x, int64_t position) const {
  const int32_t half = spec_.head_size / 2;
  for (size_t head = 0; head < x.size(); head += spec_.head_size) {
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

HandMadeModel::Row HandMadeModel::attend(const Row& query, std::span<const Row> keys,
                                         std::span<const Row> values) const {
  const int32_t size = spec_.head_size;
  Row output(query.size());
  for (int32_t head = 0; head < spec_.query_heads; ++head) {
    const int32_t kv_column = head * spec_.kv_heads / spec_.query_heads * size;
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
    const float* embedding = &values_.at(embedding_tensor).at(token * spec_.hidden_size);
    rows.emplace_back(embedding, embedding + spec_.hidden_size);
  }
  for (size_t layer = 0; layer < spec_.layers.size(); ++layer) {
    const std::string name = fmt::format("model.layers.{}.", layer);
    const size_t window = spec_.layers[layer].window;
    std::vector<Row> keys;
    std::vector<Row> values;
    for (Row& x : rows) {
      const int64_t position = std::ssize(keys);
      Row normed = normalize(name + "input_layernorm", x);
      keys.push_back(rotate(project(name + "self_attn.k_proj", normed), position));
      values.push_back(project(name + "self_attn.v_proj", normed));
      const size_t seen = window == 0 ? keys.size() : std::min(window, keys.size());
      const Row attended = attend(rotate(project(name + "self_attn.q_proj", normed), position),
                                  std::span(keys).last(seen), std::span(values).last(seen));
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

}  // namespace infer_dist
