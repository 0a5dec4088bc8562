#pragma once

#include <cmath>
#include <numeric>
#include <span>

namespace infer_dist {

// A chi-squared test, which counts drawn in proportion to `weights` fail once in 30,000 times.
inline bool fit_weights(std::span<const double> counts, std::span<const double> weights) {
  const double draws = std::accumulate(counts.begin(), counts.end(), 0.);
  const double total = std::accumulate(weights.begin(), weights.end(), 0.);
  double chi_squared = 0;
  double freedom = -1;
  for (size_t outcome = 0; outcome < weights.size(); ++outcome) {
    const double expected = draws * weights[outcome] / total;
    if (expected == 0 && counts[outcome] > 0) return false;
    if (expected == 0) continue;
    chi_squared += std::pow(counts[outcome] - expected, 2) / expected;
    ++freedom;
  }
  // Wilson and Hilferty's approximation of the quantile.
  const double variance = 2 / (9 * freedom);
  return chi_squared < freedom * std::pow(1 - variance + 4 * std::sqrt(variance), 3);
}

}  // namespace infer_dist
