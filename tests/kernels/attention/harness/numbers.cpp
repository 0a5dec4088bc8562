#include "tests/kernels/attention/harness/numbers.h"

#include <algorithm>
#include <atomic>
#include <thread>

#include "kernels/sample/keyed_random.h"

namespace infer_dist::kernels {

void in_parallel(int64_t count, const std::function<void(int64_t)>& body) {
  constexpr int64_t run = 16;
  std::atomic<int64_t> next = 0;
  const auto work = [&] {
    for (int64_t first = 0; (first = next.fetch_add(run)) < count;) {
      for (int64_t index = first; index < std::min(first + run, count); ++index) body(index);
    }
  };
  std::vector<std::jthread> helpers;
  const int64_t threads = std::min({int64_t{std::thread::hardware_concurrency()}, count / run, int64_t{16}});
  while (std::ssize(helpers) + 1 < threads) helpers.emplace_back(work);
  work();
}

std::vector<float> noise_row(std::initializer_list<uint64_t> key, int64_t size, DType dtype) {
  uint64_t state = 0;
  for (const uint64_t part : key) state = mix_bits(state + part + 1);
  std::vector<float> values(size);
  for (float& value : values) value = static_cast<float>(mix_bits(++state) >> 40) * 0x1p-23F - 1;
  std::vector<float> stored(size);
  convert_elements(values.data(), DType::float32, stored.data(), dtype, size);
  convert_elements(stored.data(), dtype, values.data(), DType::float32, size);
  return values;
}

}  // namespace infer_dist::kernels
