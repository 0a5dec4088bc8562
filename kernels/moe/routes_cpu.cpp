#include <cmath>
#include <numeric>

#include "kernels/moe/moe_cpu.h"

namespace infer_dist {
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
  for (int32_t index = 0; index < (route.among_chosen ? route.chosen : route.experts); ++index)
    total += mass(route.among_chosen ? choices[index] : index);
  for (const int32_t expert : choices) *weights++ = mass(expert) / total;
}

}  // namespace

Kernel bind_cpu(const op::Route& route, const Binding& binding, const CpuContext& cpu) {
  return [=, logits = binding.inputs[0], choices = binding.outputs[0],
          weights = binding.outputs[1]](const Launch& launch) {
    const int32_t real_rows = true_count(logits.rows.extent, *launch.step.counts);
    cpu.for_rows(launch.rows(logits), int64_t{route.experts} * route.chosen, [&](int64_t row) {
      const std::span own(row_of<int32_t>(choices, row), route.chosen);
      if (row < real_rows) return route_row(route, row_of(logits, row), own, row_of(weights, row));
      std::ranges::fill(own, op::Route::no_expert);
    });
  };
}

Kernel bind_cpu(const op::GroupRoutes& group, const Binding& binding, const CpuContext&) {
  return [held = group.held, choices = binding.inputs[0], routes = binding.outputs[0],
          ends = std::span(binding.outputs[1].as<int32_t>(), group.held.size())](const Launch& launch) {
    const std::span experts(choices.as<int32_t>(), launch.rows(routes));
    std::ranges::fill(ends, 0);
    for (const int32_t expert : experts) {
      if (held.contains(expert)) ++ends[expert - held.begin];
    }
    std::exclusive_scan(ends.begin(), ends.end(), ends.begin(), 0);
    for (int32_t route = 0; route < std::ssize(experts); ++route) {
      if (held.contains(experts[route])) routes.as<int32_t>()[ends[experts[route] - held.begin]++] = route;
    }
  };
}

Kernel bind_cpu(const op::SumExperts& sum, const Binding& binding, const CpuContext& cpu) {
  return [=, parts = binding.inputs[0], choices = binding.inputs[1], weights = binding.inputs[2],
          output = binding.outputs[0]](const Launch& launch) {
    cpu.for_rows(launch.rows(output), output.columns * choices.columns, [&](int64_t row) {
      float* sums = row_of(output, row);
      std::fill_n(sums, output.columns, 0.F);
      for (int64_t place = 0; place < choices.columns; ++place) {
        if (!sum.held.contains(row_of<int32_t>(choices, row)[place])) continue;
        const float weight = row_of(weights, row)[place];
        const float* part = row_of(parts, row * choices.columns + place);
        for (int64_t column = 0; column < output.columns; ++column) sums[column] += weight * part[column];
      }
    });
  };
}

}  // namespace infer_dist
