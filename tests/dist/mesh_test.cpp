#include "dist/mesh.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <set>

#include "tests/support/random.h"

namespace infer_dist::dist {
namespace {

TEST(Mesh, KeepsTensorGroupsOnOneHostWhereTheyFit) {
  Dice dice(3);
  for (int round = 0; round < 300; ++round) {
    const int32_t tensor = dice.between(1, 4);
    std::vector<std::string> hosts(static_cast<size_t>(tensor) * dice.between(1, 6));
    for (std::string& host : hosts) host = std::to_string(dice.between(1, 3));
    const std::vector<int> order = order_ranks(hosts, tensor);
    ASSERT_EQ(order.size(), hosts.size());
    ASSERT_EQ(std::set(order.begin(), order.end()).size(), hosts.size());
    ASSERT_EQ(order[0], 0);
    int64_t possible = 0;
    for (const char* host : {"1", "2", "3"}) possible += std::ranges::count(hosts, host) / tensor;
    int64_t whole = 0;
    for (auto group = order.begin(); group != order.end(); group += tensor)
      whole += std::all_of(group, group + tensor, [&](int rank) { return hosts[rank] == hosts[*group]; });
    ASSERT_EQ(whole, possible);
  }
}

}  // namespace
}  // namespace infer_dist::dist
