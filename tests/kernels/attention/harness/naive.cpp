#include "tests/kernels/attention/harness/naive.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace infer_dist::kernels {
namespace {

constexpr double float_rounding = 0x1p-24;

struct Precision {
  double relative;  // the largest relative rounding error of a normal number
  double absolute;  // the largest absolute rounding error of a subnormal one
  double largest = INFINITY;
};

Precision precision_of(DType dtype) {
  switch (dtype) {
    case DType::bfloat16: return {0x1p-8, 0x1p-126};
    case DType::float16: return {0x1p-11, 0x1p-25};
    case DType::float8_e4m3: return {0x1p-4, 0x1p-10, 448};
    case DType::float8_e5m2: return {0x1p-3, 0x1p-17, 57344};
    default: return {float_rounding, 0x1p-125};  // subnormals may be flushed to zero
  }
}

std::vector<Expected> naive_scores(const Scene& scene, size_t sequence, int32_t query, int32_t head,
                                   int32_t kv_head) {
  const AttentionCase& problem = scene.problem;
  const AttentionSpec& spec = problem.spec;
  const AttentionSequence& place = scene.placement.sequences[sequence];
  const int64_t keys = problem.sequences[sequence].keys;
  const int64_t token = place.first_query + query;
  const int64_t position = spec.mask.top_left ? query : keys - place.queries + query;
  const double scale =
      scene.scale * scene.q_scale.of(sequence, kv_head) * scene.k_scale.of(sequence, kv_head);
  const double slope = problem.alibi ? scene.slopes.at<float>(sequence, head) : 0;
  const std::vector<float> bias =
      problem.bias ? scene.bias.row(place.entry, token, head) : std::vector<float>(keys);
  const std::vector<float>& q = scene.numbers[sequence].q[query * spec.query_heads + head];

  std::vector<Expected> scores(keys, {-INFINITY, 0});
  for (int64_t key = 0; key < keys; ++key) {
    if (key < position - spec.mask.left || key > position + spec.mask.right || bias[key] == -INFINITY)
      continue;
    if (problem.custom_mask &&
        (scene.custom_mask.at<uint8_t>(place.entry, token, head, key / 8) & (1 << key % 8)) == 0) {
      continue;
    }
    const std::vector<float>& k = scene.numbers[sequence].k[key * spec.kv_heads + kv_head];
    double product = 0;
    double magnitude = 0;
    for (size_t i = 0; i < q.size(); ++i) {
      product += double{q[i]} * k[i];
      magnitude += std::abs(double{q[i]} * k[i]);
    }
    const double cap = problem.soft_cap;
    const double capped = cap == 0 ? scale * product : cap * std::tanh(scale * product / cap);
    const double penalty = slope * static_cast<double>(std::abs(position - key));
    // The rounding errors of a sum of up to 256 terms add up like a random walk.
    scores[key] = {capped + bias[key] - penalty,
                   32 * float_rounding * (1 + scale * magnitude + cap + std::abs(bias[key]) + penalty)};
  }
  return scores;
}

}  // namespace

NaiveRow naive_row(const Scene& scene, size_t sequence, int32_t query, int32_t head,
                   std::span<const float> random_values, bool tensor_cores) {
  const AttentionSpec& spec = scene.problem.spec;
  const int32_t kv_head = (head + spec.group_offset) / spec.group;
  NaiveRow row{.out = std::vector<Expected>(spec.value_size),
               .lse = {-INFINITY, 0},
               .scores = naive_scores(scene, sequence, query, head, kv_head)};
  const size_t keys = row.scores.size();
  row.probabilities.resize(keys);
  double largest = -INFINITY;
  for (const Expected& score : row.scores) largest = std::max(largest, score.value);
  if (largest == -INFINITY) return row;

  double total = 0;
  double total_slack = 0;
  for (const Expected& score : row.scores) {
    total += std::exp(score.value - largest);
    total_slack += std::exp(score.value - largest) * score.slack;
  }
  const double sum_rounding = float_rounding * (16 + 2 * std::sqrt(keys));
  row.lse = {largest + std::log(total), total_slack / total + sum_rounding};

  const Precision weights = tensor_cores ? precision_of(spec.query_dtype) : Precision{0, 0};
  const double dropout = scene.problem.dropout;
  std::vector<double> variances(spec.value_size);
  for (size_t key = 0; key < keys; ++key) {
    if (row.scores[key].value == -INFINITY) continue;
    const double probability = std::exp(row.scores[key].value - row.lse.value);
    const double slack = probability * (row.scores[key].slack + row.lse.slack);
    row.probabilities[key] = {probability, slack};
    if (dropout > 0 && random_values[key] < dropout) continue;
    const double rounding = probability * weights.relative + weights.absolute / total;
    const std::vector<float>& v = scene.numbers[sequence].v[key * spec.kv_heads + kv_head];
    for (size_t i = 0; i < v.size(); ++i) {
      row.out[i].value += probability * v[i];
      row.out[i].slack += slack * std::abs(v[i]);
      variances[i] += rounding * v[i] * rounding * v[i];
    }
  }
  const double factor =
      scene.v_scale.of(sequence, kv_head) * scene.out_scale.of(sequence, kv_head) / (1 - dropout);
  for (size_t i = 0; i < row.out.size(); ++i) {
    // The weights' rounding errors are independent, with a standard deviation of at most 0.58 of their bound.
    // So four bounds are seven standard deviations.
    const double slack = row.out[i].slack + 4 * std::sqrt(variances[i]) +
                         weights.relative * std::abs(row.out[i].value) + 1e-30;
    row.out[i] = {row.out[i].value * factor, slack * factor};
  }
  return row;
}

std::string first_difference(std::span<const float> actual, std::span<const Expected> expected, DType dtype) {
  const Precision precision = precision_of(dtype);
  for (size_t i = 0; i < actual.size(); ++i) {
    const double value = std::clamp(expected[i].value, -precision.largest, precision.largest);
    const double allowed =
        expected[i].slack + precision.relative * (std::abs(value) + expected[i].slack) + precision.absolute;
    if (std::isinf(value) ? actual[i] == value : std::abs(actual[i] - value) <= allowed) continue;
    return fmt::format("[{}] is {}, not {:.9g} within {:.3g}", i, actual[i], value, allowed);
  }
  return {};
}

}  // namespace infer_dist::kernels
