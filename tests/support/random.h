#pragma once

#include <cstdint>
#include <random>

namespace infer_dist {

// Seeded draws that are the same with every standard library.
class Dice {
 public:
  explicit Dice(uint64_t seed) : engine_(seed) {}

  // Both ends included.
  int32_t between(int32_t least, int32_t most) {
    return least + static_cast<int32_t>(engine_() % (int64_t{most} - least + 1));
  }
  bool one_in(int32_t count) { return between(1, count) == 1; }
  // From -1 to 1.
  float signed_unit() { return static_cast<float>(between(-(1 << 20), 1 << 20)) / (1 << 20); }

 private:
  std::mt19937_64 engine_;
};

}  // namespace infer_dist
