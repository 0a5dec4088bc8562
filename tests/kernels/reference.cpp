#include "tests/kernels/reference.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "kernels/sample/keyed_random.h"
#include "tests/support/statistics.h"

namespace infer_dist::kernels {
namespace {

constexpr double float_roundoff = 0x1p-24;

template <typename Entry>
Estimates tabulate(int64_t rows, int64_t columns, const Entry& entry) {
  Estimates result{columns};
  result.entries.reserve(rows * columns);
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; ++column) result.entries.push_back(entry(row, column));
  }
  return result;
}

// The error of a float32 sum, relative to the sum of its terms' sizes: roundings add up like a random walk.
double summing_error(int64_t terms) { return float_roundoff * (4 + std::sqrt(terms)); }

Estimate dot(const float* a, const float* b, int64_t count, double start = 0) {
  double sum = start;
  double size = std::abs(start);
  for (int64_t i = 0; i < count; ++i) {
    const double term = double{a[i]} * b[i];
    sum += term;
    size += std::abs(term);
  }
  return {sum, size * summing_error(count)};
}

double activation_value(ActivationFunction function, double x) {
  using enum ActivationFunction;
  switch (function) {
    case silu: return x / (1 + std::exp(-x));
    case gelu: return x / 2 * (1 + std::erf(x / std::numbers::sqrt2));
    case gelu_tanh:
      return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
    case relu: break;
  }
  return std::max(x, 0.);
}

double scaled_logit(std::span<const float> logits, int32_t token, int32_t best,
                    const SamplingParams& params) {
  return (double{logits[token]} - logits[best]) / params.temperature;
}

}  // namespace

Estimates reference_linear(const Matrix& x, const Matrix& weight, const Matrix& bias) {
  return tabulate(x.rows, weight.rows, [&](int64_t row, int64_t output) {
    return dot(x[row].data(), weight[output].data(), x.columns, bias.rows > 0 ? bias.values[output] : 0);
  });
}

Estimates reference_norm(const op::Norm& norm, const Matrix& x, const Matrix& weight, const Matrix& bias,
                         DType dtype) {
  double mean = 0;
  double deviation = 0;
  return tabulate(x.rows, x.columns, [&](int64_t row, int64_t column) {
    if (column == 0) {
      mean = norm.centred ? std::accumulate(x[row].begin(), x[row].end(), 0.) / x.columns : 0;
      double squares = 0;
      for (const float value : x[row]) squares += (value - mean) * (value - mean);
      deviation = std::sqrt(squares / x.columns + norm.epsilon);
    }
    const double scale = weight.values[column] / deviation;
    const double scaled = (x[row][column] - mean) * scale;
    const double mean_error = norm.centred ? summing_error(x.columns) * (std::abs(mean) + deviation) : 0;
    return Estimate{
        scaled + (bias.rows > 0 ? bias.values[column] : 0),
        std::abs(scaled) * (roundoff(dtype) + summing_error(x.columns)) + std::abs(scale) * mean_error};
  });
}

Estimates reference_sum(const Matrix& a, const Matrix& b) {
  return tabulate(a.rows, a.columns, [&](int64_t row, int64_t column) {
    const double sum = double{a[row][column]} + b[row][column];
    return Estimate{sum, std::abs(sum) * float_roundoff};
  });
}

Estimates reference_product(const Matrix& a, const Matrix& b) {
  return tabulate(a.rows, a.columns,
                  [&](int64_t row, int64_t column) { return dot(&a[row][column], &b[row][column], 1); });
}

Estimates reference_activation(ActivationFunction function, const Matrix& x, const Matrix& up, DType dtype) {
  return tabulate(x.rows, x.columns, [&](int64_t row, int64_t column) {
    // Each function is x times a number from 0 to 1, which may be off by a few of the last bits of 1.
    Estimate result{activation_value(function, x[row][column]),
                    8 * float_roundoff * std::abs(x[row][column])};
    if (up.rows == 0) return result;
    result.slack += roundoff(dtype) * std::abs(result.value) + (dtype == DType::float16 ? 0x1p-25 : 0);
    return Estimate{result.value * up[row][column], result.slack * std::abs(up[row][column])};
  });
}

Estimates reference_rotary(const Matrix& x, std::span<const int32_t> positions, const Matrix& frequencies) {
  const int64_t half = frequencies.columns;
  return tabulate(x.rows, x.columns, [&](int64_t row, int64_t column) {
    const double angle = static_cast<float>(positions[row]) * frequencies.values[column % half];
    const double own = x[row][column];
    const double partner = column / half % 2 == 0 ? -x[row][column + half] : x[row][column - half];
    return Estimate{own * std::cos(angle) + partner * std::sin(angle),
                    8 * float_roundoff * (std::abs(own) + std::abs(partner))};
  });
}

Estimates reference_attention(const op::Attention& attention, const Matrix& q, int32_t start, const Matrix& k,
                              const Matrix& v, const Matrix& slopes, DType dtype) {
  const AttentionShape& shape = attention.shape;
  Estimates result{q.columns, std::vector<Estimate>(q.values.size())};
  std::vector<double> scores;
  for (int64_t index = 0; index < q.rows * shape.query_heads; ++index) {
    const int64_t end = start + index / shape.query_heads + 1;
    const int64_t begin = shape.window > 0 ? std::max<int64_t>(0, end - shape.window) : 0;
    const int64_t kv_column =
        (index % shape.query_heads + shape.group_offset) / shape.group * shape.head_size;
    scores.clear();
    double score_error = 0;
    for (int64_t key = begin; key < end; ++key) {
      const Estimate product = dot(&q.values[index * shape.head_size], &k[key][kv_column], shape.head_size);
      const double cap = attention.soft_cap;
      const double score = product.value * attention.scale;
      const double penalty =
          slopes.rows > 0 ? double{slopes.values[index % shape.query_heads]} * (end - 1 - key) : 0;
      scores.push_back((cap > 0 ? cap * std::tanh(score / cap) : score) - penalty);
      score_error =
          std::max(score_error, product.slack * attention.scale + 8 * float_roundoff * (cap + penalty));
    }
    const double largest = std::ranges::max(scores);
    double total = 0;
    for (double& score : scores) total += score = std::exp(score - largest);

    // Tensor cores take the weights in `dtype`; a weight and the total may each be off by that much.
    const double weight_error = 2 * (roundoff(dtype) + score_error) + summing_error(end - begin);
    const double underflow = dtype == DType::float16 || shape.kv_dtype ? 0x1p-25 : 0x1p-100;
    Estimate* head = &result.entries[index * shape.head_size];
    for (int64_t key = begin; key < end; ++key) {
      const double weight = scores[key - begin] / total;
      const double error = weight * weight_error + underflow;
      const float* value = &v[key][kv_column];
      for (int64_t i = 0; i < shape.head_size; ++i) {
        head[i].value += weight * value[i];
        head[i].slack += error * std::abs(value[i]);
      }
    }
  }
  return result;
}

std::vector<int32_t> ranked_tokens(std::span<const float> logits) {
  std::vector<int32_t> tokens(logits.size());
  std::iota(tokens.begin(), tokens.end(), 0);
  std::ranges::sort(
      tokens, [&](int32_t a, int32_t b) { return logits[a] != logits[b] ? logits[a] > logits[b] : a < b; });
  return tokens;
}

double log_sum_exp(std::span<const float> logits) {
  const double largest = std::ranges::max(logits);
  double total = 0;
  for (const float logit : logits) total += std::exp(logit - largest);
  return largest + std::log(total);
}

int64_t kept_tokens(std::span<const float> logits, std::span<const int32_t> ranked,
                    const SamplingParams& params, double margin) {
  const auto ties_with_previous = [&](size_t place) {
    return logits[ranked[place]] == logits[ranked[place - 1]];
  };
  std::vector<double> masses;
  for (size_t place = 0; place < ranked.size(); ++place) {
    if (params.top_k > 0 && place >= static_cast<size_t>(params.top_k) && !ties_with_previous(place)) break;
    masses.push_back(std::exp(scaled_logit(logits, ranked[place], ranked[0], params)));
  }
  const double total = std::accumulate(masses.begin(), masses.end(), 0.);
  size_t place = 1;
  for (double above = masses[0]; place < masses.size(); above += masses[place++]) {
    if (ties_with_previous(place)) continue;
    if (params.top_p < 1 && above >= (params.top_p + margin) * total) break;
    if (masses[place] < params.min_p * (1 - margin)) break;
  }
  return static_cast<int64_t>(place);
}

bool wins_draw(int32_t token, std::span<const float> logits, std::span<const int32_t> ranked,
               const SamplingParams& params, int32_t position) {
  if (params.temperature == 0) return token == ranked[0];
  constexpr double margin = 256 * float_roundoff;  // for sums over a vocabulary, and for scores up to 32
  const auto may_be_kept = ranked.first(kept_tokens(logits, ranked, params, margin));
  if (std::ranges::find(may_be_kept, token) == may_be_kept.end()) return false;
  const uint64_t key = draw_key(params.seed, position);
  const auto score = [&](int32_t id) {
    return scaled_logit(logits, id, ranked[0], params) + gumbel_noise(key, id);
  };
  const double own = score(token);
  return std::ranges::none_of(ranked.first(kept_tokens(logits, ranked, params, -margin)),
                              [&](int32_t other) { return score(other) > own + margin; });
}

bool follow_distribution(std::span<const RowResult> draws, std::span<const double> weights) {
  std::vector<double> counts(weights.size());
  for (const RowResult& draw : draws) ++counts.at(draw.chosen.token);
  return fit_weights(counts, weights);
}

}  // namespace infer_dist::kernels
