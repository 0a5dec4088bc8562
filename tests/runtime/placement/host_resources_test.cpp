#include "runtime/placement/host_resources.h"

#include <gmock/gmock.h>

namespace infer_dist::runtime {
namespace {

using CpuLists = std::vector<std::vector<int>>;

CpuLists shares_of(const std::vector<CpuWish>& node) {
  CpuLists shares(node.size());
  for (int rank = 0; rank < std::ssize(node); ++rank) shares[rank] = share_of_cpus(node, rank);
  return shares;
}

TEST(ParseCpuList, ReadsTheKernelsForm) {
  EXPECT_THAT(parse_cpu_list("0-2,8,10-11\n"), testing::ElementsAre(0, 1, 2, 8, 10, 11));
  EXPECT_THAT(parse_cpu_list("3,4,"), testing::ElementsAre(3, 4));
  for (const char* none : {"", "\n", "all", "5-2"})
    EXPECT_THAT(parse_cpu_list(none), testing::IsEmpty()) << none;
  EXPECT_LE(parse_cpu_list("0-2147483647").size(), 8192);
}

TEST(ShareOfCpus, RanksSplitWhatTheyAllMayUse) {
  const CpuWish wish{{2, 3, 4, 5, 9}};
  EXPECT_EQ(shares_of({wish}), CpuLists{wish.allowed});
  EXPECT_EQ(shares_of({wish, wish}), (CpuLists{{2, 3}, {4, 5, 9}}));
}

TEST(ShareOfCpus, RanksStayNearTheirGpus) {
  const std::vector<int> all = parse_cpu_list("0-7");
  const CpuWish left{all, parse_cpu_list("0-3")};
  const CpuWish right{all, parse_cpu_list("4-15")};
  EXPECT_EQ(shares_of({left, right, left}), (CpuLists{{0, 1}, {4, 5, 6, 7}, {2, 3}}));
}

TEST(ShareOfCpus, NoRankGetsNone) {
  const CpuWish far_from_its_gpu{{0, 1}, {8, 9}};
  EXPECT_EQ(shares_of(std::vector(3, far_from_its_gpu)), (CpuLists{{0}, {1}, {0}}));
}

TEST(ShareOfCpus, ABindingOfItsOwnIsKept) {
  EXPECT_EQ(shares_of({{{0, 1}}, {{2, 3}}}), (CpuLists{{0, 1}, {2, 3}}));
}

}  // namespace
}  // namespace infer_dist::runtime
