#include "tests/kernels/attention/harness/scene.h"

#include <algorithm>
#include <cmath>

namespace infer_dist::kernels {
namespace {

enum Stream : uint64_t { of_q, of_k, of_v, of_bias, of_mask, of_slopes, of_scales };

// The scores' shift is the product of the first elements of a query and a key. This is the query's.
constexpr float query_shift = 16;

}  // namespace

Scene::Scene(AttentionCase description, Memory& memory)
    : problem(std::move(description)),
      placement(problem),
      // Each term of a dot product of two noise rows has a variance of 1/9.
      scale(3 * problem.sharpness / std::sqrt(static_cast<float>(problem.spec.head_size))),
      memory_(memory) {
  make_heads();
  make_indices();
  make_scales();
  make_score_inputs();
  make_rotary();
  make_results();
  for (Array* input : {&q,
                       &k,
                       &v,
                       &page_table,
                       &lengths,
                       &slopes,
                       &bias,
                       &custom_mask,
                       &device_seed,
                       &device_offset,
                       &new_k,
                       &new_v,
                       &frequencies,
                       &cosines,
                       &sines,
                       &rotated_q,
                       &q_scale.tensor,
                       &k_scale.tensor,
                       &v_scale.tensor,
                       &out_scale.tensor}) {
    input->upload();
  }
  blank_results();
}

void Scene::blank_results() {
  for (Array* result : results()) {
    result->blank();
    result->upload();
  }
}

Array Scene::like_q(DType dtype, int64_t heads, int64_t columns, const Arrangement& arrangement) const {
  return {memory_, dtype, {placement.query_entries, placement.query_tokens, heads, columns}, arrangement};
}

void Scene::make_heads() {
  const AttentionSpec& spec = problem.spec;
  const auto half = [&](int64_t size, const Arrangement& arrangement) {
    return Array(memory_, spec.kv_dtype,
                 {placement.cache_entries, placement.cache_tokens, spec.kv_heads, size}, arrangement,
                 problem.skipped_pages);
  };
  q = like_q(spec.query_dtype, spec.query_heads, spec.head_size, problem.q_arrangement);
  k = half(spec.head_size, problem.k_arrangement);
  v = half(spec.value_size, problem.v_arrangement);
  if (problem.append.form != AppendForm::none) {
    new_k = like_q(problem.append.dtype, spec.kv_heads, spec.head_size, problem.q_arrangement);
    new_v = like_q(problem.append.dtype, spec.kv_heads, spec.value_size, problem.out_arrangement);
  }
  std::vector<std::pair<size_t, int64_t>> tokens;
  for (const SequenceCase& sequence : problem.sequences) {
    for (int64_t token = 0; token < std::max(sequence.queries, sequence.keys); ++token) {
      tokens.emplace_back(numbers.size(), token);
    }
    const SequenceNumbers::Heads keys(sequence.keys * spec.kv_heads);
    numbers.push_back({SequenceNumbers::Heads(sequence.queries * spec.query_heads), keys, keys});
  }
  in_parallel(std::ssize(tokens),
              [&](int64_t index) { fill_sequence(tokens[index].first, tokens[index].second); });
}

// Fills in query number `token` and key number `token` of a sequence, where they exist.
void Scene::fill_sequence(size_t index, int64_t token) {
  const AttentionSpec& spec = problem.spec;
  const AttentionSequence& place = placement.sequences[index];
  const auto noise = [&](Stream stream, int64_t row, int64_t size, DType dtype) {
    return noise_row({problem.seed, stream, index, static_cast<uint64_t>(row)}, size, dtype);
  };
  for (int64_t head = 0; token < place.queries && head < spec.query_heads; ++head) {
    const int64_t row = token * spec.query_heads + head;
    std::vector<float>& query = numbers[index].q[row] = noise(of_q, row, spec.head_size, spec.query_dtype);
    if (problem.shift != 0) query[0] = query_shift;
    q.put_row(place.entry, place.first_query + token, head, query);
  }

  const Range live = placement.live_keys(index);
  if (token < live.begin || token >= live.end) return;
  const int64_t query = token - (live.end - place.queries);
  const bool is_new = new_k.present() && query >= 0;
  const auto [first, second] = is_new ? std::pair<int64_t, int64_t>(place.entry, place.first_query + query)
                                      : placement.slot(index, token);
  const DType dtype = is_new ? problem.append.dtype : spec.kv_dtype;
  for (int64_t head = 0; head < spec.kv_heads; ++head) {
    const int64_t row = token * spec.kv_heads + head;
    std::vector<float>& key = numbers[index].k[row] = noise(of_k, row, spec.head_size, dtype);
    if (problem.shift != 0) {
      // A power of two, which is exact in every type.
      const float power = std::ceil(std::log2(std::abs(problem.shift) / query_shift / scale));
      key[0] = std::copysign(std::exp2(std::min(power, 7.F)), problem.shift);
    }
    (is_new ? new_k : k).put_row(first, second, head, key);
    (is_new ? new_v : v)
        .put_row(first, second, head, numbers[index].v[row] = noise(of_v, row, spec.value_size, dtype));
  }
}

void Scene::make_indices() {
  if (problem.device_lengths) {
    lengths = {memory_, DType::int32, {std::ssize(numbers), 1, 1, 1}, {.step = problem.k_arrangement.step}};
    for (int64_t index = 0; index < std::ssize(numbers); ++index)
      lengths.at<int32_t>(index) = problem.sequences[index].keys;
  }
  const bool is_table = problem.page_form == PageForm::device_table;
  if (problem.spec.page_size == 0 || !(is_table || problem.page_form == PageForm::device_list)) return;
  const int64_t count = std::ssize(placement.pages);
  const int64_t width = is_table ? placement.table_width : 1;
  page_table = {memory_,
                DType::int32,
                {count / width, width, 1, 1},
                {.step = is_table ? problem.k_arrangement.step : 1}};
  for (int64_t index = 0; index < count; ++index)
    page_table.at<int32_t>(index / width, index % width) = placement.pages[index];
}

void Scene::make_scales() {
  uint64_t stream = of_scales;
  for (SceneScale* each : {&q_scale, &k_scale, &v_scale, &out_scale}) {
    const bool of_scores = each == &q_scale || each == &k_scale;
    if (problem.scales == ScaleForm::none || (problem.scales == ScaleForm::scores_only && !of_scores))
      continue;
    const int64_t heads = problem.spec.kv_heads;
    const std::vector<float> noise = noise_row({problem.seed, stream++}, 1 + std::ssize(numbers) * heads);
    each->value = 1 + noise.back() / 2;
    if (problem.scales != ScaleForm::tensors) continue;
    each->tensor = {memory_, DType::float32, {noise.back() > 0.5 ? 1 : std::ssize(numbers), heads, 1, 1}};
    for (int64_t i = 0; i + 1 < std::ssize(noise); ++i)
      each->tensor.at<float>(i / heads, i % heads) = 1 + noise[i] / 2;
  }
  out_scale.value *= problem.out_gain;
}

void Scene::make_score_inputs() {
  const int64_t heads = problem.spec.query_heads;
  if (problem.alibi) {
    slopes = {memory_, DType::float32, {problem.seed % 3 == 0 ? 1 : std::ssize(numbers), heads, 1, 1}};
    const std::vector<float> noise = noise_row({problem.seed, of_slopes}, std::ssize(numbers) * heads);
    for (int64_t i = 0; i < std::ssize(noise); ++i)
      slopes.at<float>(i / heads, i % heads) = std::exp2(4 * noise[i] - 5);
  }
  if (problem.device_seed) {
    device_seed = {memory_, DType::int64, {1, 1, 1, 1}};
    device_offset = {memory_, DType::int64, {1, 1, 1, 1}};
    device_seed.at<int64_t>(0) = 11;
    device_offset.at<int64_t>(0) = 12;
  }

  if (!problem.bias && !problem.custom_mask) return;
  std::array<int64_t, 4> shape{placement.query_entries, placement.query_tokens, heads, placement.most_keys};
  for (int axis = 0; axis < 3; ++axis)
    shape[axis] = (problem.repeated_axes >> axis & 1) != 0 ? 1 : shape[axis];
  const int64_t mask_bytes = ceil_div(shape[3], 8);
  if (problem.bias) bias = {memory_, *problem.bias, shape, problem.q_arrangement};
  if (problem.custom_mask) {
    custom_mask = {memory_, DType::uint8, {shape[0], shape[1], shape[2], mask_bytes}, problem.k_arrangement};
  }
  in_parallel(shape[0] * shape[1] * shape[2], [&](uint64_t row) {
    const auto entry = static_cast<int64_t>(row / shape[2] / shape[1]);
    const auto token = static_cast<int64_t>(row / shape[2] % shape[1]);
    const auto head = static_cast<int64_t>(row % shape[2]);
    if (bias.present()) {
      std::vector<float> values = noise_row({problem.seed, of_bias, row}, shape[3]);
      for (float& value : values) value = value < -0.9F ? -INFINITY : 3 * value;
      bias.put_row(entry, token, head, values);
    }
    const std::vector<float> bits = noise_row({problem.seed, of_mask, row}, mask_bytes);
    for (int64_t i = 0; custom_mask.present() && i < mask_bytes; ++i) {
      // Some rows see no key at all.
      custom_mask.at<uint8_t>(entry, token, head, i) =
          row % 7 == 6 ? 0 : static_cast<uint8_t>(128 * (1 + bits[i]));
    }
  });
}

void Scene::make_rotary() {
  const AppendCase& append = problem.append;
  if (append.form == AppendForm::none || append.form == AppendForm::plain) return;
  const auto frequency = [&](int64_t pair) {
    return static_cast<float>(std::pow(1e4, -1.0 * pair / append.pairs));
  };
  if (append.form == AppendForm::frequencies) {
    frequencies = {memory_, DType::float32, {append.pairs, 1, 1, 1}};
    for (int64_t pair = 0; pair < append.pairs; ++pair) frequencies.at<float>(pair) = frequency(pair);
  } else {
    cosines = {memory_, append.dtype, {placement.most_keys, append.pairs, 1, 1}};
    sines = {memory_, append.dtype, {placement.most_keys, append.pairs, 1, 1}, {.gap = 1}};
    in_parallel(placement.most_keys, [&](int64_t position) {
      for (int64_t pair = 0; pair < append.pairs; ++pair) {
        const float angle = static_cast<float>(position) * frequency(pair);
        cosines.put_row(position, pair, 0, std::array{std::cos(angle)});
        sines.put_row(position, pair, 0, std::array{std::sin(angle)});
      }
    });
  }
  const AttentionSpec& spec = problem.spec;
  if (is_float(spec.query_dtype) && !append.in_place) {
    rotated_q = like_q(spec.query_dtype, spec.query_heads, spec.head_size, problem.out_arrangement);
  }
}

void Scene::make_results() {
  const auto result = [&](DType dtype, int64_t columns) {
    return like_q(dtype, problem.spec.query_heads, columns, problem.out_arrangement);
  };
  out = result(problem.out_dtype.value_or(problem.spec.query_dtype), problem.spec.value_size);
  if (problem.lse) lse = result(DType::float32, 1);
  if (problem.scores) scores = result(DType::float32, placement.most_keys);
  if (problem.probabilities) probabilities = result(DType::float32, placement.most_keys + 3);
  if (problem.dropout > 0) random_values = result(DType::float32, placement.most_keys + 1);
}

KvCache Scene::cache() const {
  KvCache cache{k.view(),       v.view(),           page_table.view(),
                lengths.view(), k_scale.argument(), v_scale.argument()};
  if (page_table.present() && problem.page_form == PageForm::device_list) {
    cache.page_table.shape[1] = cache.page_table.shape[0];
  }
  return cache;
}

AttentionTensors Scene::tensors() const {
  return {.q = rotated_q.present() ? rotated_q.view() : q.view(),
          .cache = cache(),
          .out = out.view(),
          .lse = lse.view(),
          .scale = scale,
          .q_scale = q_scale.argument(),
          .out_scale = out_scale.argument(),
          .soft_cap = problem.soft_cap,
          .alibi_slopes = slopes.view(),
          .dropout = {problem.dropout, problem.seed, 5, device_seed.view(), device_offset.view()},
          .bias = bias.view(),
          .custom_mask = custom_mask.view(),
          .scores = scores.view(),
          .probabilities = probabilities.view(),
          .random_values = random_values.view()};
}

AppendTensors Scene::append_tensors() const {
  const bool turns_q = (frequencies.present() || cosines.present()) && is_float(problem.spec.query_dtype);
  return {.k = new_k.view(),
          .v = new_v.view(),
          .cache = cache(),
          .frequencies = frequencies.view(),
          .cosines = cosines.view(),
          .sines = sines.view(),
          .interleaved = problem.append.interleaved,
          .q = turns_q ? q.view() : TensorView{},
          .rotated_q = turns_q ? tensors().q : TensorView{}};
}

}  // namespace infer_dist::kernels
