#include "engine/page_forecast.h"

#include <gtest/gtest.h>

#include "core/range.h"
#include "tests/support/random.h"

namespace infer_dist {
namespace {

constexpr int32_t longest_growth = 60;

int64_t simulated_peak(const std::vector<CacheOutlook>& sequences, int32_t page_size) {
  int64_t peak = 0;
  for (int64_t step = 0; step <= longest_growth; ++step) {
    int64_t pages = 0;
    for (const CacheOutlook& sequence : sequences)
      pages += step <= sequence.growth ? ceil_div(sequence.length + step, page_size) : 0;
    peak = std::max(peak, pages);
  }
  return peak;
}

TEST(PageForecast, BoundsASimulationClosely) {
  Dice dice(1);
  for (int round = 0; round < 300; ++round) {
    const int32_t page_size = 1 << dice.between(0, 4);
    const auto draw = [&] { return CacheOutlook{dice.between(1, 100), dice.between(0, longest_growth)}; };
    std::vector<CacheOutlook> sequences(dice.between(0, 6));
    for (CacheOutlook& sequence : sequences) sequence = draw();
    PageForecast forecast(page_size);
    forecast.add(draw());
    forecast.reset(sequences);
    for (int added = 0; added < 4; ++added) {
      const int64_t peak = simulated_peak(sequences, page_size);
      ASSERT_GE(forecast.peak_pages(), peak) << "round " << round;
      ASSERT_LE(forecast.peak_pages(), peak + (page_size > 1 ? std::ssize(sequences) : 0))
          << "round " << round;
      forecast.add(sequences.emplace_back(draw()));
    }
  }
}

}  // namespace
}  // namespace infer_dist
