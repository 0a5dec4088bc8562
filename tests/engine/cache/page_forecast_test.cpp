#include "engine/cache/page_forecast.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <deque>
#include <set>

#include "core/base/range.h"
#include "tests/support/random.h"

namespace infer_dist::engine {
namespace {

constexpr int32_t longest_growth = 60;

int64_t simulated_peak(const std::vector<PageDemand>& sequences, int32_t page_size) {
  int64_t peak = 0;
  for (int64_t step = 0; step <= longest_growth; ++step) {
    int64_t own = 0;
    std::set<int32_t> named;
    for (const PageDemand& sequence : sequences) {
      if (step > sequence.growth) continue;
      own += ceil_div(sequence.length + step, page_size) - std::ssize(*sequence.pages);
      named.insert(sequence.pages->begin(), sequence.pages->end());
    }
    peak = std::max(peak, own + std::ssize(named));
  }
  return peak;
}

TEST(PageForecast, BoundsASimulationClosely) {
  Dice dice(1);
  for (int round = 0; round < 300; ++round) {
    const int32_t page_size = 1 << dice.between(0, 4);
    // In every other round, each begins with some of the full pages of an earlier one.
    std::deque<std::vector<int32_t>> chains(1);
    int32_t next_page = 0;
    const auto draw = [&] {
      const int32_t length = dice.between(1, 100);
      std::vector<int32_t> pages = chains[dice.between(0, static_cast<int32_t>(chains.size()) - 1)];
      pages.resize(std::min<size_t>(pages.size(), round % 2 * dice.between(0, length / page_size)));
      while (std::ssize(pages) < length / page_size) pages.push_back(next_page++);
      return PageDemand{length, dice.between(0, 6) * longest_growth / 6, &chains.emplace_back(pages)};
    };
    std::vector<PageDemand> sequences(dice.between(0, 6));
    for (PageDemand& sequence : sequences) sequence = draw();
    std::multiset<int32_t> held;
    for (const std::vector<int32_t>& chain : chains) held.insert(chain.begin(), chain.end());
    for (PageDemand& sequence : sequences) {
      for (const int32_t page : *sequence.pages) sequence.shared_pages += held.count(page) > 1 ? 1 : 0;
    }
    PageForecast forecast({.page_size = page_size});
    forecast.reset(sequences);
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
}  // namespace infer_dist::engine
