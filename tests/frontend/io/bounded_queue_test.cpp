#include "frontend/io/bounded_queue.h"

#include <gtest/gtest.h>

#include <atomic>
#include <random>
#include <thread>

namespace infer_dist::frontend {
namespace {

TEST(BoundedQueue, KeepsItsOrderAndItsBounds) {
  for (const int64_t item_bytes : {0, 30, 1000}) {
    BoundedQueue<int> queue(16, 100);
    const int64_t room = item_bytes == 0 ? 16 : 100 / item_bytes + 1;
    std::atomic<int> pushed = 0;
    const std::jthread producer([&] {
      queue.close_after([&] {
        while (pushed < 2000 && queue.push(pushed, item_bytes)) ++pushed;
      });
    });
    std::minstd_rand random(1);
    int taken = 0;
    while (const std::optional<int> item = queue.pop(std::nullopt)) {
      EXPECT_EQ(*item, taken++);
      if (random() % 50 == 0) std::this_thread::sleep_for(std::chrono::microseconds(200));
      EXPECT_LE(pushed - taken, room);
    }
    EXPECT_EQ(taken, 2000);
  }
}

TEST(BoundedQueue, ClosingFreesTheProducerAndKeepsTheItems) {
  BoundedQueue<int> queue(1, 100);
  EXPECT_EQ(queue.pop(std::chrono::milliseconds(1)), std::nullopt);
  ASSERT_TRUE(queue.push(7, 1));
  {
    const std::jthread producer([&] { EXPECT_FALSE(queue.push(8, 1)); });
    EXPECT_THROW(queue.close_after([] { throw std::runtime_error("failed"); }), std::runtime_error);
  }
  EXPECT_FALSE(queue.drained());
  EXPECT_EQ(queue.pop(std::nullopt), 7);
  EXPECT_TRUE(queue.drained());
  EXPECT_EQ(queue.pop(std::nullopt), std::nullopt);
}

}  // namespace
}  // namespace infer_dist::frontend
