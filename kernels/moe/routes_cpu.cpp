#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>

#include "kernels/cpu/cpu_context.h"
#include "kernels/moe/moe.h"

namespace infer_dist::kernels {
namespace {

void route_row(const op::Route& route, const float* logits, std::span<int32_t> choices, float* weights) {
  for (auto choice = choices.begin(); choice != choices.end(); ++choice) {
    int32_t best = -1;
    for (int32_t expert = 0; expert < route.experts; ++expert) {
      if ((best < 0 || logits[expert] > logits[best]) && std::find(choices.begin(), choice, expert) == choice)
        best = expert;
    }
    *choice = best;
  }
  const auto mass = [&](int32_t expert) { return std::exp(logits[expert] - logits[choices[0]]); };
  float total = 0;
  for (int32_t index = 0; index < (route.renormalize ? route.top_k : route.experts); ++index)
    total += mass(route.renormalize ? choices[index] : index);
  for (const int32_t expert : choices) *weights++ = mass(expert) / total;
}

}  // namespace

void route_cpu(const CpuContext& cpu, const Args<op::Route>& args) {
  const op::Route& route = args.op;
  const MatrixView& logits = args.in.logits;
  const int32_t real_rows = *real_row_count(args);
  cpu.for_rows(logits.rows, int64_t{route.experts} * route.top_k, [&](int64_t row) {
    const std::span own(args.out.choices.row<int32_t>(row), route.top_k);
    if (row < real_rows) return route_row(route, logits.row(row), own, args.out.weights.row(row));
    std::ranges::fill(own, op::Route::no_expert);
  });
}

// A counting sort. Placing the routes moves each expert's entry of `ends` from its start to its end.
void group_routes_cpu(const CpuContext&, const Args<op::GroupRoutes>& args) {
  const Range held = args.op.held;
  const std::span experts(args.in.choices.as<int32_t>(), args.out.routes.rows);
  const std::span ends(args.out.ends.as<int32_t>(), held.size());
  std::ranges::fill(ends, 0);
  for (const int32_t expert : experts) {
    if (held.contains(expert)) ++ends[expert - held.begin];
  }
  std::exclusive_scan(ends.begin(), ends.end(), ends.begin(), 0);
  for (int32_t route = 0; route < std::ssize(experts); ++route) {
    if (held.contains(experts[route]))
      args.out.routes.as<int32_t>()[ends[experts[route] - held.begin]++] = route;
  }
}

void sum_experts_cpu(const CpuContext& cpu, const Args<op::SumExperts>& args) {
  const auto& in = args.in;
  const MatrixView& y = args.out.y;
  const int64_t columns = y.columns;
  const int64_t top_k = in.choices.columns;
  cpu.for_rows(y.rows, columns * top_k, [&](int64_t row) {
    float* sums = y.row(row);
    std::fill_n(sums, columns, 0.F);
    for (int64_t place = 0; place < top_k; ++place) {
      if (!args.op.held.contains(in.choices.row<int32_t>(row)[place])) continue;
      const float weight = in.weights.row(row)[place];
      const float* part = in.x.row(row * top_k + place);
      for (int64_t column = 0; column < columns; ++column) sums[column] += weight * part[column];
    }
  });
}

}  // namespace infer_dist::kernels
