#include "tests/kernels/attention/harness/harness.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <mutex>

#include "core/base/error.h"
#include "tests/kernels/attention/harness/naive.h"
#include "tests/support/random.h"

namespace infer_dist::kernels {
namespace {

// Collects mismatches from several threads, and reports the first few and the last in row order.
class Findings {
 public:
  void add(const char* tensor, size_t sequence, int64_t token, int64_t head, const std::string& difference) {
    if (difference.empty()) return;
    const std::lock_guard lock(mutex_);
    lines_.push_back(fmt::format("sequence {:3}, token {:4}, head {:2}: {}{}\n", sequence, token, head,
                                 tensor, difference));
  }

  std::string text(int64_t compared) {
    constexpr size_t shown = 4;
    if (lines_.empty()) return {};
    std::ranges::sort(lines_);
    std::string text = fmt::format("{} errors in {} compared rows\n", lines_.size(), compared);
    for (size_t index = 0; index < std::min(shown, lines_.size() - 1); ++index) text += lines_[index];
    return text + lines_.back();
  }

 private:
  std::mutex mutex_;
  std::vector<std::string> lines_;
};

struct ResultRow {
  size_t sequence;
  int32_t query;
  int32_t head;
  bool compared;
};

// Chooses the rows to compare, within a budget of `products` multiplications for the naive attention. Each
// sequence gets an equal share, and always has its first and last row compared.
std::vector<ResultRow> result_rows(const Scene& scene, size_t count, double products) {
  const AttentionSpec& spec = scene.problem.spec;
  Dice dice(scene.problem.seed);
  std::vector<ResultRow> rows;
  for (size_t index = 0; index < count; ++index) {
    const int32_t own = scene.problem.sequences[index].queries * spec.query_heads;
    const double cost = 1.0 * own * scene.problem.sequences[index].keys * (spec.head_size + spec.value_size);
    const auto rarity = static_cast<int32_t>(1 + cost * static_cast<double>(count) / products);
    for (int32_t row = 0; row < own; ++row) {
      rows.push_back({index, row / spec.query_heads, row % spec.query_heads,
                      dice.one_in(rarity) || row == 0 || row + 1 == own});
    }
  }
  return rows;
}

void compare_row(Scene& scene, const ResultRow& row, bool tensor_cores, Findings& findings) {
  const AttentionSequence& place = scene.placement.sequences[row.sequence];
  const auto take = [&](Array& array) {
    return array.present() ? array.take_row(place.entry, place.first_query + row.query, row.head)
                           : std::vector<float>();
  };
  const auto report = [&](const char* name, const std::string& difference) {
    findings.add(name, row.sequence, row.query, row.head, difference);
  };
  const std::vector<float> random_values = take(scene.random_values);
  if (!std::ranges::all_of(random_values, [](float value) { return value >= 0 && value < 1; })) {
    report("random_values", " leaves [0, 1)");
  }
  NaiveRow naive;
  if (row.compared) naive = naive_row(scene, row.sequence, row.query, row.head, random_values, tensor_cores);
  const auto compare = [&](const char* name, Array& array, std::vector<Expected> expected, double past_end) {
    const std::vector<float> actual = take(array);
    if (row.compared) {
      expected.resize(actual.size(), {past_end, 0});
      report(name, first_difference(actual, expected, array.view().dtype));
    } else if (std::ranges::any_of(actual, [](float value) { return std::isnan(value); })) {
      report(name, " has a NaN");
    }
  };
  compare("out", scene.out, std::move(naive.out), 0);
  compare("lse", scene.lse, {naive.lse}, 0);
  compare("scores", scene.scores, std::move(naive.scores), -INFINITY);
  compare("probabilities", scene.probabilities, std::move(naive.probabilities), 0);
}

// The RoPE cosine and sine for each pair.
using Turns = std::vector<std::pair<double, double>>;

Turns turns_at(const Scene& scene, int64_t position) {
  Turns turns;
  for (int64_t pair = 0; scene.problem.append.form != AppendForm::plain && pair < scene.problem.append.pairs;
       ++pair) {
    if (scene.cosines.present()) {
      turns.emplace_back(scene.cosines.row(position, pair)[0], scene.sines.row(position, pair)[0]);
    } else {
      const double angle = static_cast<float>(position) * scene.frequencies.at<float>(pair);
      turns.emplace_back(std::cos(angle), std::sin(angle));
    }
  }
  return turns;
}

std::vector<Expected> turned(const std::vector<float>& head, const Turns& turns, bool interleaved,
                             double divisor) {
  constexpr double rounding = 0x1p-21;
  std::vector<Expected> expected;
  expected.reserve(head.size());
  for (const float value : head)
    expected.push_back({value / divisor, divisor == 1 ? 0 : rounding * std::abs(value) / divisor});
  for (size_t pair = 0; pair < turns.size(); ++pair) {
    const size_t real = interleaved ? 2 * pair : pair;
    const size_t imaginary = interleaved ? 2 * pair + 1 : pair + turns.size();
    const auto [cosine, sine] = turns[pair];
    const double x = expected[real].value;
    const double y = expected[imaginary].value;
    expected[real] = {x * cosine - y * sine, rounding * (std::abs(x) + std::abs(y))};
    expected[imaginary] = {x * sine + y * cosine, expected[real].slack};
  }
  return expected;
}

void compare_appended(Scene& scene, size_t sequence, int32_t query, Array* queries, Findings& findings) {
  const AttentionSpec& spec = scene.problem.spec;
  const AttentionSequence& place = scene.placement.sequences[sequence];
  SequenceNumbers& numbers = scene.numbers[sequence];
  const int64_t position = scene.problem.sequences[sequence].keys - place.queries + query;
  const auto adopt = [&](const char* name, Array& array, std::pair<int64_t, int64_t> at, int64_t head,
                         std::vector<float>& given, const Turns& turns, double divisor) {
    const std::vector<Expected> expected = turned(given, turns, scene.problem.append.interleaved, divisor);
    given = array.take_row(at.first, at.second, head);
    findings.add(name, sequence, query, head, first_difference(given, expected, array.view().dtype));
  };
  const Turns turns = turns_at(scene, position);
  const auto slot = scene.placement.slot(sequence, position);
  for (int64_t head = 0; head < spec.kv_heads; ++head) {
    const int64_t row = position * spec.kv_heads + head;
    adopt("k", scene.k, slot, head, numbers.k[row], turns, scene.k_scale.of(sequence, head));
    adopt("v", scene.v, slot, head, numbers.v[row], {}, scene.v_scale.of(sequence, head));
  }
  for (int64_t head = 0; queries != nullptr && head < spec.query_heads; ++head) {
    adopt("rotated_q", *queries, {place.entry, place.first_query + query}, head,
          numbers.q[query * spec.query_heads + head], turns, 1);
  }
}

}  // namespace

std::string result_errors(Scene& scene, size_t count, const std::string& kernel) {
  for (Array* result : scene.results()) result->download();
  const bool on_cpu = kernel == "cpu";
  const std::vector<ResultRow> rows = result_rows(scene, count, on_cpu ? 1e7 : 2e8);
  Findings findings;
  in_parallel(std::ssize(rows), [&](int64_t index) {
    compare_row(scene, rows[index], !on_cpu && kernel != "general", findings);
  });
  std::string errors = findings.text(std::ranges::count(rows, true, &ResultRow::compared));
  if (!std::ranges::all_of(scene.results(), &Array::is_blank))
    errors += "a result was written outside its rows\n";
  return errors;
}

std::string append_errors(Scene& scene) {
  const std::vector<std::byte> keys_before = scene.k.bytes();
  const std::vector<std::byte> values_before = scene.v.bytes();
  Array* queries = !scene.append_tensors().q.present() ? nullptr
                   : scene.rotated_q.present()         ? &scene.rotated_q
                                                       : &scene.q;
  for (Array* written : {&scene.k, &scene.v, &scene.q, &scene.rotated_q}) written->download();
  std::vector<std::pair<size_t, int32_t>> tokens;
  for (size_t index = 0; index < scene.numbers.size(); ++index) {
    for (int32_t query = 0; query < scene.problem.sequences[index].queries; ++query)
      tokens.emplace_back(index, query);
  }
  Findings findings;
  in_parallel(std::ssize(tokens), [&](int64_t index) {
    compare_appended(scene, tokens[index].first, tokens[index].second, queries, findings);
  });
  std::string errors = findings.text(std::ssize(tokens));
  if (scene.k.bytes() != keys_before || scene.v.bytes() != values_before ||
      (queries != nullptr && !queries->is_blank())) {
    errors += "append wrote outside the new tokens\n";
  }
  return errors;
}

Outcome try_case(const Bench& bench, const AttentionCase& problem) {
  Outcome outcome;
  try {
    Scene scene(problem, bench.backend());
    Attention attention = bench.attention(problem.spec, problem.options);
    attention.plan(scene.batch(), bench.stream());
    outcome.kernel = attention.kernel_name(scene.tensors());
    const bool appends = problem.append.form != AppendForm::none;
    if (appends) attention.append(scene.append_tensors(), bench.stream());
    attention.run(scene.tensors(), bench.stream());
    bench.wait();
    if (appends) outcome.errors = append_errors(scene);
    if (outcome.errors.empty())
      outcome.errors = result_errors(scene, problem.sequences.size(), outcome.kernel);
  } catch (const Error& error) {
    outcome.errors = fmt::format("{}\n", error.what());
  }
  if (!outcome.errors.empty())
    outcome.errors += fmt::format("kernel {}, {}", outcome.kernel, describe(problem));
  return outcome;
}

}  // namespace infer_dist::kernels
