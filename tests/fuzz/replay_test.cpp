// Keeps the fuzz targets working in builds that have no libFuzzer.

#include <gtest/gtest.h>

#include "tests/fuzz/fuzz_target.h"
#include "tests/support/random.h"

namespace infer_dist {
namespace {

void replay(const FuzzTarget& target) {
  ASSERT_FALSE(target.seeds.empty());
  Dice dice(1);
  for (const std::string& seed : target.seeds) {
    SCOPED_TRACE(seed.substr(0, 200));
    EXPECT_NO_THROW(target.run(seed));
    if (seed.empty()) continue;
    const size_t place = dice.between(0, static_cast<int32_t>(seed.size()) - 1);
    EXPECT_NO_THROW(target.run_or_refuse(seed.substr(0, place))) << "cut at byte " << place;
    std::string damaged = seed;
    damaged[place] = static_cast<char>(dice.between(0, 255));
    EXPECT_NO_THROW(target.run_or_refuse(damaged)) << "changed at byte " << place;
  }
}

}  // namespace

#define REPLAY(name)               \
  FuzzTarget name##_fuzz_target(); \
  TEST(FuzzSeeds, name) { replay(name##_fuzz_target()); }
#include "fuzz_targets.inc"

}  // namespace infer_dist
