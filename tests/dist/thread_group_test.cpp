#include <array>

#include "kernels/backends/cpu_backend.h"
#include "tests/dist/conformance.h"
#include "tests/support/errors.h"
#include "tests/support/thread_ranks.h"

namespace infer_dist::dist {
namespace {

std::vector<GroupCase> thread_cases() {
  std::vector<GroupCase> cases;
  for (const int size : {1, 4}) {
    cases.push_back({"Threads" + std::to_string(size), [size](const RankTask& task) {
                       on_thread_ranks(
                           size, [&](Communicator& group) { task(group, *kernels::make_cpu_backend(1)); });
                     }});
  }
  return cases;
}

INSTANTIATE_TEST_SUITE_P(, Collectives, testing::ValuesIn(thread_cases()), testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(, Agreement, testing::ValuesIn(thread_cases()), testing::PrintToStringParamName());

TEST(ThreadGroup, CallsThatDifferFailOnAllRanks) {
  on_thread_ranks(3, [](Communicator& group) {
    const bool odd = group.rank() == 2;
    std::array<float, 6> data{};
    const auto reduce = [&](DType dtype, Reduction reduction) {
      group.all_reduce(data.data(), data.data(), 1, dtype, reduction);
    };
    const auto mismatch = throws_naming("rank 0 calls", "rank 2 calls");
    EXPECT_THAT([&] { group.all_gather(data.data(), data.data(), odd ? 2 : 1, DType::float32); }, mismatch);
    EXPECT_THAT([&] { reduce(odd ? DType::int32 : DType::float32, Reduction::sum); }, mismatch);
    EXPECT_THAT([&] { reduce(DType::float32, odd ? Reduction::max : Reduction::sum); }, mismatch);
    EXPECT_THAT([&] { group.broadcast(data.data(), 1, DType::float32, odd ? 1 : 0); }, mismatch);
    EXPECT_THAT([&] { group.broadcast(data.data(), 1, DType::float32, 3); }, throws_naming("no rank 3"));
  });
}

TEST(ThreadGroup, NobodyWaitsForARankThatHasLeft) {
  on_thread_ranks(3, [](Communicator& group) {
    if (group.rank() == 1) return;
    int32_t value = 0;
    EXPECT_THAT([&] { group.broadcast(&value, 1, DType::int32, 0); }, throws_naming("rank 1 has left"));
  });
}

TEST(ThreadGroup, SumsOf16BitFloatsAreRoundedOnce) {
  on_thread_ranks(3, [](Communicator& group) {
    // In bfloat16, 256 + 1 is 256 again.
    uint16_t bits = group.rank() == 0 ? 0x4380 : 0x3f80;
    group.all_reduce(&bits, &bits, 1, DType::bfloat16, Reduction::sum);
    EXPECT_EQ(bits, 0x4381);
  });
}

}  // namespace
}  // namespace infer_dist::dist
